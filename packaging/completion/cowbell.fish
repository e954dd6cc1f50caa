# The program supplies the words, from the definitions that its parser uses.

function __cowbell_keywords
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l begun (commandline --current-token --cut-at-cursor)
    $words[1] __complete $words[2..] "$begun" 2>/dev/null
end

complete --command cowbell --no-files --condition 'count (__cowbell_keywords) >/dev/null' \
    --arguments '(__cowbell_keywords)'
