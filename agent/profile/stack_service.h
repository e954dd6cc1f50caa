#pragma once

// `cowbell-profile --stacks`, which names the stacks of stalls for the agent.
//
// A question on standard input is the line "PID SIZE SIZE ...", and then the first SIZE bytes of a
// cowbell_stack_sample for each. The answer is a line of JSON: for each sample a list of frames,
// the outermost first, as [name, clock mark, whether it is the C library's]; or a text that says
// why not.

namespace cowbell::agent {

// Returns when standard input ends.
void serve_stacks();

}  // namespace cowbell::agent
