#!/bin/sh
# The first process of a sandbox. It makes the namespaces look like a machine that a kubelet may
# have to itself, then stays to reap orphans. Its argument is that machine's address.
set -eu

echo node-1 >/proc/sys/kernel/hostname
ip link set lo up
ip link add uplink type bridge
ip address add "$1/24" dev uplink
ip link set uplink up
ip route add default dev uplink
echo 1 >/proc/sys/net/ipv4/ip_forward

for folder in /run /var/lib /var/log; do
  mount -t tmpfs tmpfs "$folder"
done

# The kubelet insists on these, and they belong to the whole machine, so it is shown copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done

# Mounted afresh in a cgroup namespace, the pods' cgroups nest under the caller's own.
if [ -d /sys/fs/cgroup/memory ]; then
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    [ -n "$controller" ] || continue
    folder=/sys/fs/cgroup/${controller#name=}
    case $controller in name=*) controller=none,$controller ;; esac
    mkdir "$folder"
    mount -t cgroup -o "$controller" cgroup "$folder"
  done </proc/self/cgroup
fi
mount --make-rshared /

echo "the sandbox is ready"
while :; do
  sleep 3600 &
  wait || true
done
