#!/usr/bin/env bash
# Makes this Jetson a gapfarm worker under systemd. Run again, it upgrades the worker.
set -euo pipefail
umask 022

usage() {
    cat <<'END'
usage: deploy/join.sh [FARM_ENV] [--source WHEEL|GIT_URL] [-- WORKER_OPTION...]

Run it without sudo, as the user whose python3 has the CUDA torch (activate its venv, if any).

  FARM_ENV       the farm.env that `gapfarm credentials` wrote; needed the first time only
  --source       what to install (default: this checkout)
  WORKER_OPTION  for `gapfarm worker`, such as --cool-to 55; kept until you give -- again.
                 With --accept-code, the board runs the model files that users submit
END
}

deploy=$(dirname "$(realpath "$0")")
root=${JOIN_ROOT:-}  # a stand-in for /, for tests
prefix=$root/opt/gapfarm
config=$root/etc/gapfarm
unit=gapfarm-worker.service
unit_file=$root/etc/systemd/system/$unit

farm_file=$config/farm.env
source=$(dirname "$deploy")

fail() {
    echo "join.sh: $*" >&2
    exit 2
}

parse_arguments() {
    while (($#)); do
        case $1 in
            -h | --help) usage; exit ;;
            --source) source=${2:-}; shift 2 || fail "--source needs a wheel or a git URL" ;;
            --) shift; options=$(quote_options "$@"); break ;;
            -*) fail "no option ${1%%=*}; the worker's options go after --" ;;
            *://*) fail "give the file farm.env, not a URL: arguments show in process lists" ;;
            *) farm_file=$1; shift ;;
        esac
    done
}

# systemd splits $WORKER_OPTIONS at spaces, except inside quotes.
quote_options() {
    local option
    for option; do
        [[ $option != *[\'\"\\$'\n']* ]] || fail "worker options cannot hold quotes or backslashes"
        printf '"%s" ' "$option"
    done
}

# The file is read, never run, and may have come by way of Windows or a shell's `export`.
read_farm() {
    [[ -f $farm_file && -r $farm_file ]] ||
        fail "cannot read $farm_file. Give the farm.env that \`gapfarm credentials\` wrote on the host."
    local line pattern=$'^[^#A-Za-z]*(export +)?(GAPFARM_[A-Z_]+)=["\']?([^"\']*)["\']?$'
    while read -r line || [[ $line ]]; do
        if [[ $line =~ $pattern ]]; then
            farm[${BASH_REMATCH[2]}]=${BASH_REMATCH[3]}
        elif [[ $line == GAPFARM_* ]]; then
            fail "$farm_file: write ${line%%[= ]*}='VALUE', with nothing else on the line"
        fi
    done < <(tr -d '\r' <"$farm_file")
    for line in GAPFARM_DATABASE_URL GAPFARM_BROKER_URL; do
        [[ ${farm[$line]:-} ]] || fail "$farm_file has no $line. Is it the host's farm.env?"
    done
}

# Prints the value that the worker will have for an option: given now or kept, or else the default.
worker_option() {
    local words=${options-} pattern=".*\"$1(\" \"|=)([^\"]*)\""
    if [[ ! -v options && -r $config/options.env ]]; then words=$(<"$config/options.env"); fi
    if [[ $words =~ $pattern ]]; then printf %s "${BASH_REMATCH[2]}"; else printf %s "$2"; fi
}

# Where the worker will run networks.
choose_device() {
    device=$(worker_option --device "${farm[GAPFARM_DEVICE]:-auto}")
    case $device in
        auto | cuda) torch_device=cuda ;;
        cpu) torch_device=cpu ;;
        *) fail "the device must be auto, cpu or cuda, not '$device'" ;;
    esac
}

check_board() {
    (($(id -u) != 0)) || fail "run this without sudo: the worker runs as you, never as root"
    local release=$root/etc/nv_tegra_release
    [[ -r $release && $(<"$release") =~ R([0-9]+) ]] || fail "no $release: this is not a Jetson"
    ((BASH_REMATCH[1] >= 36)) || fail "L4T R${BASH_REMATCH[1]} is older than JetPack 6 (R36)"
    python3 -c 'import ensurepip' 2>/dev/null || fail "first run: sudo apt install python3-venv"
    board_torch=$(working_torch python3) ||
        fail "$(command -v python3) has no torch that runs on $torch_device. Activate the venv" \
            "that has one, or install NVIDIA's build for this JetPack (see docs/guides/set-up-a-farm.md)."
}

# Prints where an interpreter's torch lies, provided that it can really compute on the device.
working_torch() {
    "$1" -W ignore -c '
import os, sys, torch
torch.ones(2, device=sys.argv[1]).sum().item()
print(os.path.realpath(torch.__file__))' "$torch_device"
}

# Built beside the current environment, which stays whole until the new one is known to work.
build_environment() {
    local requirements=("gapfarm[worker] @ git+${source#git+}")
    if [[ $source != *://* ]]; then requirements=("$(realpath "$source")[worker]"); fi
    if [[ -f $config/plugins.txt ]]; then requirements+=(-r "$config/plugins.txt"); fi

    draft=$(mktemp -d "$prefix/env.XXXXXX")
    chmod 755 "$draft"
    python3 "$deploy/jetson/environment.py" "$draft" "${requirements[@]}" ||
        fail "the installation failed, as said above"
    [[ $(PYTHONPATH='' working_torch "$draft/bin/python") == "$board_torch" ]] ||
        fail "the new environment cannot use $board_torch"
}

switch_environment() {
    local new=$draft old
    sync -f "$new"
    draft=
    ln -sfn "$(basename "$new")" "$prefix/current"
    for old in "$prefix"/env.*; do
        [[ $old == "$new" ]] || sudo rm -rf "$old"
    done
    sudo mkdir -p "$root/usr/local/bin"
    sudo ln -sfn /opt/gapfarm/current/bin/gapfarm "$root/usr/local/bin/gapfarm"
}

# Contents come on standard input, since arguments show in process lists.
put_config() {
    sudo install -m 600 -o "$user" /dev/stdin "$config/$1"
}

configure() {
    local name
    sudo install -d -m 755 "$config"
    for name in "${!farm[@]}"; do echo "$name='${farm[$name]}'"; done | sort | put_config farm.env
    # Some builds of torch find cuSPARSELt or cuDSS only through this.
    echo "LD_LIBRARY_PATH='${LD_LIBRARY_PATH:-}'" | put_config libraries.env
    if [[ -v options ]]; then echo "WORKER_OPTIONS='$options'" | put_config options.env; fi
    sed "s/@USER@/$user/" "$deploy/jetson/$unit" | sudo install -D -m 644 /dev/stdin "$unit_file"
    sudo systemctl daemon-reload
}

# With the service's settings, and none of this shell's.
run_doctor() (
    unset PYTHONPATH "${!GAPFARM_@}"
    for name in "${!farm[@]}"; do export "$name=${farm[$name]}"; done
    GAPFARM_METER=$(worker_option --meter "${GAPFARM_METER:-}")
    export GAPFARM_METER
    "$prefix/current/bin/gapfarm" doctor --device "$device"
)

# If the installation fails, a board that was working goes back to work in its old environment.
finish() {
    if [[ ${draft:-} ]]; then rm -rf "$draft"; fi
    if [[ ${should_run:-} ]]; then sudo systemctl start "$unit"; fi
}

declare -A farm
parse_arguments "$@"
[[ $source == *://* || -e $source ]] || fail "--source: no such file: $source"
read_farm
choose_device
check_board

user=$(id -un)
sudo install -d -m 755 -o "$user" "$prefix"
exec {lock}<"$prefix"
flock --nonblock "$lock" || fail "another join.sh is running"

trap finish EXIT
# Installing beside a running job would spoil its measurements.
if systemctl is-active --quiet "$unit"; then should_run=yes; fi
if [[ -e $unit_file ]]; then sudo systemctl stop "$unit"; fi

build_environment
# From here the worker stays down, across a reboot too, until it has passed its check.
should_run=
if [[ -e $unit_file ]]; then sudo systemctl disable --quiet "$unit"; fi
switch_environment
configure
run_doctor ||
    fail "the worker is installed, but not started. Mend what failed above, and run this again."
sudo systemctl enable --quiet --now "$unit"
echo "Joined. Follow the worker with: journalctl -fu gapfarm-worker"
