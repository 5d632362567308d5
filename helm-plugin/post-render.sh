#!/bin/sh
# Helm 4 discards a post-renderer's messages, so they go straight to where Helm's own do. Not to a
# file, though, in which Helm would write over them.
for target in "/proc/$PPID/fd/2" /dev/tty; do
  if [ ! -f "$target" ] && (: >>"$target") 2>/dev/null; then
    exec 2>>"$target"
    break
  fi
done
exec pillion inject "$@"
