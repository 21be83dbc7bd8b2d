#!/usr/bin/env bash
# kcat behind the requests of ../README.md. It has no admin commands.
set -uo pipefail
kcat=(kcat -b "$1" ${CLIENT_SECURITY:+-F "$CLIENT_SECURITY"})

produce() {
  local codec=(-z "$2")
  [[ $2 != default ]] || codec=()
  "${kcat[@]}" -P -t "$1" -K : "${codec[@]}" -l "$3"
}

consume() {
  "${kcat[@]}" -u -f '%t %p %o %k:%s\n' -X auto.offset.reset=earliest -X auto.commit.interval.ms=100 \
    -X heartbeat.interval.ms=100 -X fetch.wait.max.ms=100 -G "$@" &
  local member=$!
  trap 'kill "$member"; exit 1' TERM
  read -r
  kill "$member"
  wait "$member"
}

topics() { "${kcat[@]}" -L | sed -n 's/^  topic "\(.*\)" with .*/\1/p'; }

partitions() { "${kcat[@]}" -L -t "$1" | grep -c '^    partition '; }

while read -ra request; do
  case ${request[0]} in
  produce | consume | topics | partitions) "${request[@]}" && echo ok || echo "error kcat exited with $?" ;;
  *) echo "error unknown request ${request[0]}" ;;
  esac
done
