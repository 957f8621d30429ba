#!/bin/sh
# Prints C that holds the YAML files of each folder named, as `builtin_<folder>`.
set -eu
export LC_ALL=C

echo '#include "base/builtin.h"'
for folder in "$@"; do
    echo "const Builtin builtin_${folder}[] = {"
    for file in "$folder"/*.yaml; do
        echo "{\"$(basename "$file" .yaml)\","
        sed -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' "$file"
        echo '},'
    done
    echo '{0, 0}};'
done
