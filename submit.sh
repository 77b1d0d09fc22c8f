#!/usr/bin/env bash
# Sets up .venv on first use, then runs a job. A step that needs Spark starts it through spark-submit.
# Python gets -P throughout, so that a user's tokenize.py in the current folder is not imported.
set -euo pipefail

usage() {
    cat <<'END'
usage: ./submit.sh JOB [FLAGS] [SPARK OPTIONS]   run a job; ./submit.sh JOB --help lists its flags
       ./submit.sh demo                          run the whole pipeline on the bundled sample
       ./submit.sh test [PYTEST OPTIONS]         run the tests
       ./submit.sh setup                         set up .venv, with the Spark that fits this machine
       ./submit.sh setup spacy [PIPELINE]        add spaCy and a pipeline, by default en_core_web_sm

Options such as --master, --conf and --driver-memory go to spark-submit.
It needs Python 3.11 to 3.14 (PYTHON names one) and a C++ compiler, and for Spark, Java 17, 21 or 25.
docs/install.md says how to get them.

jobs:
END
    for script in "$root"/jobs/*.py; do
        echo "  $(basename "$script" .py)"
    done
}

fail() {
    echo "error: $*" >&2
    exit 2
}

require_compiler() {
    "${CXX:-c++}" --version >/dev/null 2>&1 && make --version >/dev/null 2>&1 && return
    fail "KenLM is compiled at set-up, and no C++ compiler or no make was found." \
        "Install them (apt install build-essential, or xcode-select --install), or $conda."
}

find_python() {
    local candidate candidates=(python3 python3.1{2,1,3,4} python "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.1[1-4]*/bin/python)
    [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
    for candidate in "${candidates[@]}"; do
        "$candidate" -P 2>/dev/null - <<'END' && return
import ensurepip, os, sys, sysconfig
assert (3, 11) <= sys.version_info < (3, 15)
assert os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
print(sys.executable)
END
    done
    fail "No Python 3.11 to 3.14 with its venv module and its headers was found${PYTHON:+ at $PYTHON}." \
        "Install one (apt install python3-venv python3-dev), name one in PYTHON, or $conda."
}

# KenLM checks a model's order as soon as it has read the counts.
kenlm_loads_order_8() {
    "$python" -P 2>/dev/null - <<'END'
import sys, tempfile, kenlm
with tempfile.NamedTemporaryFile("w") as model:
    print("\\data\\", *(f"ngram {order}=1" for order in range(1, 9)), "", sep="\n", file=model, flush=True)
    try:
        kenlm.Model(model.name)
    except OSError as error:
        sys.exit("compiled to support" in str(error))
END
}

# Runs a module in .venv, with all that it prints in the log.
logged() {
    local purpose=$1
    shift
    "$python" -P -m "$@" >>"$venv/setup.log" 2>&1 && return
    tail -n 20 "$venv/setup.log" >&2
    fail "Could not $purpose. All that was printed is in $venv/setup.log."
}

# What .venv was set up from. The path is part of it, because the package runs from this checkout.
recipe() {
    { echo "$root"; cat "$root/pyproject.toml" "$root"/conf/spark/*; } | cksum
}

is_set_up() {
    [[ -x $python && -f $venv/recipe && $(<"$venv/recipe") == "$(recipe)" ]]
}

has_pip() {
    "$python" -P -m pip --version >/dev/null 2>&1
}

release_of() {
    "$1" -P -c 'import sys; print(sys.version_info[:2])'
}

set_up() {
    local base=$python spark
    if ! has_pip || [[ $job == setup && -n ${PYTHON:-} ]]; then
        base=$(find_python)
    fi
    # Runs that start together take turns. The lock lasts until this subshell ends.
    mkdir -p "$venv" || fail "$venv cannot be made. Put the checkout where you can write, or set NLI_SPARK_VENV."
    exec 9<"$venv"
    "$base" -P -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' 2>/dev/null || true
    [[ $job != setup ]] && is_set_up && return
    echo "Setting up $venv. The first time takes a few minutes." >&2
    if ! has_pip || [[ $(release_of "$base") != "$(release_of "$python")" ]]; then
        require_compiler
        [[ -f $venv/pyvenv.cfg || -z $(ls -A "$venv") ]] || fail "$venv holds something else than a Python environment."
        "$base" -P -m venv --clear "$venv" >&2 || fail "$venv cannot be made. Put the checkout where you can write."
    fi
    spark=$(PYTHONPATH=$root "$python" -P -m nli_spark.spark.versions)
    if ! kenlm_loads_order_8; then
        require_compiler
        echo "Compiling KenLM for orders up to 8 ..." >&2
        PYTHONPATH=$root logged "compile KenLM" nli_spark.install_kenlm
    fi
    echo "Installing the Python packages ..." >&2
    logged "install the Python packages" pip install --disable-pip-version-check "$spark" --editable "${root}[test]"
    local spark_homes=("$venv"/lib/python3.*/site-packages/pyspark)
    mkdir -p "${spark_homes[0]}/conf"
    cp "$root"/conf/spark/* "${spark_homes[0]}/conf/"
    compile_loops
    recipe >"$venv/recipe"
}

# Numba compiles on first use, which would add a quarter of a minute to the first job.
compile_loops() {
    echo "Compiling the inner loops ..." >&2
    local trial=$venv/trial
    {
        "$python" -P -m nli_spark train --essays sample:essays.csv --out "$trial/model" &&
            "$python" -P -m nli_spark identify --model "$trial/model" --essays sample:new-essays.csv
    } >>"$venv/setup.log" 2>&1 || echo "A trial run failed. The cause is in $venv/setup.log." >&2
    rm -rf "$trial"
}

set_up_spacy() {
    local pipeline=${1:-en_core_web_sm}
    echo "Installing spaCy and $pipeline ..." >&2
    logged "install spaCy" pip install --disable-pip-version-check --editable "${root}[spacy]"
    "$python" -P -m pip show --quiet "$pipeline" 2>/dev/null || logged "download $pipeline" spacy download "$pipeline"
}

script=$0
while [[ -L $script ]]; do
    target=$(readlink "$script")
    [[ $target == /* ]] && script=$target || script=$(dirname "$script")/$target
done
root=$(CDPATH='' cd "$(dirname "$script")" && pwd -P)
venv=${NLI_SPARK_VENV:-$root/.venv}
[[ $venv == /* ]] || venv=$PWD/$venv
python=$venv/bin/python
conda="run \`conda env create -f environment.yml && conda activate nli-spark\` in $root"
# Messages then name this script as the way to install what is missing.
export NLI_SPARK_SUBMIT=$root/submit.sh

job=${1:---help}
shift || true
case $job in
    -h | --help) usage && exit ;;
    setup) [[ ${1:-spacy} == spacy && $# -le 2 ]] || fail "setup takes nothing, or: spacy [PIPELINE]." ;;
    test | --version) ;;
    *) [[ -f $root/jobs/$job.py ]] || fail "There is no job $job. The job's name comes first: ./submit.sh --help lists them." ;;
esac

if ! is_set_up || [[ $job == setup && $# == 0 ]]; then
    (set_up)
fi

case $job in
    setup) [[ $# == 0 ]] || set_up_spacy "${2:-}" ;;
    test) cd "$root" && exec "$python" -m pytest "$@" ;;
    --version) exec "$python" -P -m nli_spark --version ;;
    *) exec "$python" -P -m nli_spark.submit "$job" "$@" ;;
esac
