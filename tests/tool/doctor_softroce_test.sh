#!/bin/bash
# `weft doctor` on a real RDMA device, with its port up and then down. Runs in the Soft-RoCE guest.
set -euo pipefail
weft=$1

# expect STATUS PATTERN...
expect() {
  local status=0 output
  output=$("$weft" doctor) || status=$?
  echo "$output"
  ((status == $1)) || { echo "expected status $1, got $status"; exit 1; }
  for pattern in "${@:2}"; do
    grep -Eq "$pattern" <<<"$output" || { echo "missing: $pattern"; exit 1; }
  done
}

expect 0 '^ok +rxe0 port 1: Ethernet, ACTIVE' '^ok +rxe0 port 1: .*GID 1 is .*RoCE v2' \
  '^ok +link verbs: in use: rxe0' '^ok +memory monitor: userfaultfd' '^ok +transfer over verbs'

ip link set "$(cat /sys/class/infiniband/rxe0/parent)" down
expect 1 '^warning +rxe0 port 1: Ethernet, DOWN' '^failure +links: no network link' '^ok +transfer over shm'
