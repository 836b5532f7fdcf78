#!/usr/bin/env bash
# Install a wheel built here, and this checkout's HEAD by its git URL, in clean environments. Each runs the demo.
# Usage: scripts/check_install.sh PYTHON...
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$root" clone
"$1" -m venv builder
builder/bin/pip install --quiet build
builder/bin/python -m build --quiet --outdir dist clone  # the sdist, and the wheel from it

echo "The sdist holds every tracked file, and the wheel every one in src/."
diff <(git -C clone ls-files | sort) <(tar -tzf dist/*.tar.gz | cut -d/ -f2- | grep -vx PKG-INFO | sort)
diff <(git -C clone/src ls-files | sort) \
    <("$1" -m zipfile --list dist/*.whl | awk 'NR > 1 && $1 !~ /dist-info/ {print $1}' | sort)
du -h dist/*

for python in "$@"; do
    for source in dist/*.whl "git+file://$root"; do
        echo "$("$python" --version), from $source"
        "$python" -m venv --clear env
        env/bin/pip install --quiet "$source"
        env/bin/leopt demo --report report.html
        test -s report.html
        rm report.html
    done
done
echo "Every installation ran the demo."
