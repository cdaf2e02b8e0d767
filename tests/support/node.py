"""A one-node Kubernetes for tests/cluster, made of the real daemons.

It rearranges mounts and the network, so it starts only in the namespaces that scripts/test-cluster makes. CPU and
memory limits and NetworkPolicies are accepted there, but not enforced.
"""

import json
import os
import secrets
import subprocess
from pathlib import Path

from support.servers import TOOLS, Process, wait_for

ADDRESS = "10.244.0.1"  # the node's end of the pods' bridge
PODS, SERVICES = "10.244.0.0/24", "10.96.0.0/24"
# The kubelet writes these sysctls unless they already have these values, so plain files are mounted over them.
KERNEL_SETTINGS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


class Node:
    def __init__(self, folder):
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        assert os.getppid() == 1 and os.getpid() < 10 and not routes, "start these tests with `make test-cluster`"
        self.folder, self.daemons = folder, {}
        self.env = {
            "PATH": f"{TOOLS / 'kubernetes/bin'}:{TOOLS / 'bin'}:{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }
        self._shield_the_machine()
        self._make_network()
        self._start_runtime()
        self._start_api()
        for image in (TOOLS / "images").glob("*.tar"):
            self.run("ctr", "--namespace=k8s.io", "images", "import", image)
        self._start_the_rest()

    def attempt(self, *command, stdin=None):
        options = {"env": self.env, "cwd": self.folder, "capture_output": True, "text": True, "timeout": 400}
        return subprocess.run(list(map(str, command)), input=stdin, **options)

    def run(self, *command, stdin=None):
        done = self.attempt(*command, stdin=stdin)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def start(self, name, *arguments):
        self.daemons[name] = Process(self.folder / f"{name}.log", [name, *arguments], env=self.env, cwd=self.folder)

    def _until(self, *command):
        def story():
            ended = [f"{name} ended:\n{it.log[-1500:]}" for name, it in self.daemons.items() if not it.running]
            return "\n".join([f"success of {command} (the logs are in {self.folder})", *ended])

        wait_for(story, lambda: self.attempt(*command).returncode == 0, 120)

    def _write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def _shield_the_machine(self):
        """The daemons get a /run and /var of their own, and can change no cgroup or sysctl of the machine's."""
        self.run("mount", "--make-rshared", "/")  # within this namespace only: unshare has made it private
        for hidden in ("/run", "/var/lib", "/var/log"):
            assert not TOOLS.resolve().is_relative_to(hidden), f"the node hides {hidden}; move the project"
        self.run("mount", "--types=tmpfs", "run", "/run")
        for name in ("lib", "log"):
            (self.folder / name).mkdir()
            self.run("mount", "--bind", name, f"/var/{name}")
        self.run("mount", "--bind", "/dev/null", "/dev/kmsg")
        self.attempt("umount", "/sys/fs/cgroup/unified")  # crun takes one cgroup version or the other
        for place in ("/proc/sys", "/proc/sys/net"):  # the second is this network namespace's, and stays writable
            self.run("mount", "--bind", place, place)
        mounted = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
        for place in ("/proc/sys", *(it for it in mounted if Path(it).is_relative_to("/sys"))):
            self.run("mount", "--options=remount,bind,ro", place)
        for name, value in KERNEL_SETTINGS.items():
            self.run("mount", "--bind", self._write(f"kernel/{name}", f"{value}\n"), f"/proc/sys/{name}")

    def _make_network(self):
        self.run("ip", "link", "set", "lo", "up")
        # A fixed MAC address: a bridge otherwise changes its own as pods come and go.
        self.run("ip", "link", "add", "pods", "address", "02:6b:72:00:00:01", "up", "type", "bridge")
        self.run("ip", "address", "add", f"{ADDRESS}/24", "dev", "pods")
        self.run("ip", "route", "add", SERVICES, "dev", "pods")
        bridge = {"type": "bridge", "bridge": "pods", "isDefaultGateway": True, "hairpinMode": True}
        plugins = [bridge | {"ipam": {"type": "host-local", "subnet": PODS}}]
        self._write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": plugins})

    def _start_runtime(self):
        runtime = self._write("runtime", '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n')
        runtime.chmod(0o755)
        unused = ["internal.v1.opt", "snapshotter.v1.aufs", "snapshotter.v1.zfs"]
        settings = f"""
            version = 2
            disabled_plugins = {json.dumps([f"io.containerd.{name}" for name in unused])}
            [plugins."io.containerd.grpc.v1.cri"]
            disable_apparmor = true
            disable_cgroup = true
            restrict_oom_score_adj = true
            sandbox_image = "localhost/tools:test"
            cni.bin_dir = "/usr/lib/cni"
            cni.conf_dir = "{self.folder}/cni"
            containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
            containerd.runtimes.runc.options.BinaryName = "{runtime}"
        """
        self.start("containerd", "--config", self._write("containerd.toml", settings))
        self._until("ctr", "version")

    def _start_api(self):
        token, server, etcd = secrets.token_hex(), f"https://{ADDRESS}:6443", "http://127.0.0.1:2379"
        self.run("openssl", "genrsa", "-out", "signing.key")
        authority = self.folder / "tls/apiserver.crt"
        kubeconfig = {
            "clusters": [{"name": "node", "cluster": {"server": server, "certificate-authority": str(authority)}}],
            "users": [{"name": "node", "user": {"token": token}}],
            "contexts": [{"name": "node", "context": {"cluster": "node", "user": "node"}}],
            "current-context": "node",
        }
        self._write("kubeconfig", {"apiVersion": "v1", "kind": "Config", **kubeconfig}).chmod(0o600)
        self.start("etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", "--unsafe-no-fsync")
        self.start(
            "kube-apiserver",
            f"--advertise-address={ADDRESS}",
            f"--bind-address={ADDRESS}",
            "--cert-dir=tls",
            f"--etcd-servers={etcd}",
            "--kubelet-preferred-address-types=Hostname",
            f"--service-account-issuer={server}",
            "--service-account-key-file=signing.key",
            "--service-account-signing-key-file=signing.key",
            f"--service-cluster-ip-range={SERVICES}",
            f"--token-auth-file={self._write('tokens', f'{token},tests,tests,system:masters')}",
            "--authorization-mode=RBAC",
        )
        self._until("kubectl", "get", "--raw=/readyz")

    def _start_the_rest(self):
        client, alone = "--kubeconfig=kubeconfig", ("--leader-elect=false", "--secure-port=0")
        keys = "--service-account-private-key-file=signing.key", "--root-ca-file=tls/apiserver.crt"
        self.start("kube-controller-manager", client, *alone, *keys, "--flex-volume-plugin-dir=plugins")
        self.start("kube-scheduler", client, *alone)
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "volumePluginDir": str(self.folder / "plugins"),
            # Only the API server calls it, over this namespace's loopback.
            "address": "127.0.0.1",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            # Leave the machine alone: manage no cgroups, raise no limits, and ignore how full the disk is.
            "featureGates": {"KubeletInUserNamespace": True},
            **dict.fromkeys(("cgroupsPerQOS", "failCgroupV1", "failSwapOn", "makeIPTablesUtilChains"), False),
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "64Mi"},
            "imageGCHighThresholdPercent": 100,
            "maxOpenFiles": 4096,
            "oomScoreAdj": 0,
        }
        named = "--hostname-override=localhost"
        self.start("kubelet", client, named, f"--node-ip={ADDRESS}", "--config", self._write("kubelet.json", kubelet))
        zone = f".:53 {{\nbind {ADDRESS}\nkubernetes cluster.local {{\nkubeconfig kubeconfig node\n}}\n}}\n"
        self.start("coredns", "-conf", self._write("Corefile", zone))
        self._until("kubectl", "wait", "--for=condition=Ready", "node/localhost")
        untuned = ("max-per-core", "tcp-timeout-close-wait", "tcp-timeout-established")
        modest = ["--oom-score-adj=0", "--iptables-localhost-nodeports=false"]
        modest += [f"--conntrack-{name}=0" for name in untuned]
        self.start("kube-proxy", client, named, f"--cluster-cidr={PODS}", *modest)
        self._until("kubectl", "get", "serviceaccount/default")
