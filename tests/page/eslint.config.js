// scripts/lint runs this from the project's root, on all of its JavaScript.
import js from "@eslint/js";

export default [
  js.configs.recommended,
  {rules: {"eqeqeq": "error", "no-var": "error", "prefer-const": "error", "no-shadow": "error"}},
  {
    files: ["tests/clients/**"],
    languageOptions: {globals: {Buffer: "readonly", console: "readonly", process: "readonly", require: "readonly", setTimeout: "readonly"}},
  },
  {
    files: ["agent/page/**"],
    rules: {
      // tsc knows the browser's names, and checks them.
      "no-undef": "off",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(
        (property) => ({property, message: "Text from a server must stay text."}))],
    },
  },
];
