# shellcheck shell=bash
# For scripts that store a run for later releases to open.

# forget_machine FOLDER: takes the machine, and that folder, out of the run in the working folder.
forget_machine() {
    local file filter
    rm -f lock views.json
    filter='walk(if type == "object" then del(.environment, .pid) | if has("host") then .host = "elsewhere" else . end else . end)'
    for file in run.json status.json; do
        jq "$filter" $file | sed "s|$1||g" >edited && mv edited $file
    done
    jq -c "select(.event | IN(\"start\", \"step\", \"checkpoint\", \"end\")) | $filter" events.jsonl |
        sed "s|$1||g" >edited && mv edited events.jsonl
}
