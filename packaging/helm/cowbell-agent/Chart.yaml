apiVersion: v2
name: cowbell-agent
description: Finds every Redis, Valkey and Cowbell on each node, and explains their saves and stalls
type: application
version: 0.1.0
appVersion: "0.1.0"
# For securityContext.appArmorProfile.
kubeVersion: ">=1.30.0-0"
