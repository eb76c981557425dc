package e2e

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"skerry/tests/testbed"
)

func TestBinaryIsStaticAndNamesItsVersions(t *testing.T) {
	t.Parallel()
	binary, err := elf.Open(testbed.Binary(t, "skerry"))
	ok(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader")
	}
	says(t, testbed.New(t).Host("a").Must("--version"), "skerry version v", "Kubernetes v1.37.", "etcd v3.7.")
}

func TestWrongUsageExitsWithTwoAndNeverRepeatsAToken(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	for args, message := range map[string]string{
		"serve":                             "its commands are server,",
		"server --tokn s3cr3t-0":            "did you mean --token?",
		"server s3cr3t-0":                   "takes no arguments",
		"server --token --debug":            "--token needs a value",
		"server --server= --token s3cr3t-0": "--server is empty",
		"server --cluster-reset --cluster-reset-restore-path=": "--cluster-reset-restore-path is empty",
		"member":                       "list, remove",
		"member remove":                "takes one server's name",
		"status -o yaml":               "text or json",
		"status --wait soon":           "-wait",
		"etcd-snapshot restore":        "takes one snapshot",
		"completion powershell":        "bash, zsh, fish",
		"server --cluster-init=plenty": "cluster-init",
	} {
		r := a.Run(strings.Fields(args)...)
		says(t, r.Stderr, message)
		if r.Code != 2 || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 || strings.Contains(r.Stderr, "s3cr3t") {
			t.Errorf("skerry %s: %+v", args, r)
		}
	}
	says(t, a.Must("help", "server"), "--cluster-init")
	says(t, a.Must("etcd-snapshot", "restore", "x", "-h"), "--force")
	says(t, a.Refused("status"), "no server has started")
}

func TestBadSettingsAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	for args, message := range map[string]string{
		"--kube-apiserver-arg etcd-servers=http://x":                                             "etcd-servers is managed by skerry",
		"--kube-apiserver-arg authorization_mode=AlwaysAllow":                                    "authorization-mode is managed by skerry",
		"--kube-apiserver-arg audit-log-pth=/x":                                                  `did you mean "audit-log-path"`,
		"--kube-apiserver-arg enable-admission-plugins=Nope":                                     "Nope",
		"--kube-apiserver-arg disable-admission-plugins=NodeRestriction":                         "NodeRestriction",
		"--kube-apiserver-arg feature-gates=Nope=true":                                           "Nope",
		"--kube-apiserver-arg audit-policy-file=/no/such/file":                                   "/no/such/file",
		"--kube-apiserver-arg tls-min-version=1.2":                                               "unknown tls version",
		"--kube-apiserver-arg oidc-issuer-url=https://127.0.0.1:1":                               "oidc-client-id",
		"--kube-apiserver-arg audit-log-path=- --kube-apiserver-arg audit-policy-file=/dev/null": "audit policy",
		"--token K10" + strings.Repeat("ab", 32) + "::server:password-of-another-cluster":        "names an existing cluster",
		"--kube-apiserver-arg admission-control-config-file=/etc/passwd":                         "admission",
		"--kube-controller-manager-arg leader-elect=true":                                        "leader-elect is managed by skerry",
		"--kube-controller-manager-arg controllers=nope":                                         "nope",
		"--kube-scheduler-arg kube-api-qps=many":                                                 "kube-api-qps",
		"--etcd-arg data-dir=/x":                                                                 "data-dir is managed by skerry",
		"--etcd-arg heartbeat-interval=900":                                                      "election-timeout",
		"--cluster-cidr 10.43.0.0/16":                                                            "overlaps",
		"--datastore-endpoint postgres://user:s3cr3t@db/k3s":                                     "postgres datastore is not supported",
		"--flannel-backend wireguard-native":                                                     "wireguard-native",
		"--etcd-s3":                                                                              "--etcd-s3 is not supported",
	} {
		for _, command := range []string{"server ", "config check "} {
			got := a.Refused(strings.Fields(command + args)...)
			if says(t, got, message); strings.Contains(got, "s3cr3t") {
				t.Errorf("the message quotes a password: %s", got)
			}
		}
	}

	a.Write(a.ConfigFile, []byte("debug: false\ncluster-cdir: 10.0.0.0/16\n"))
	says(t, a.Refused("server"), a.ConfigFile, "line 2", `did you mean "cluster-cidr"`)
	a.Write(a.ConfigFile, bytes.Repeat([]byte("# comment\n"), 110_000))
	says(t, a.Refused("config", "check"), "1 MiB")
}

func TestConfigShowNamesWhereEachValueCameFrom(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	a.Write(a.ConfigFile, []byte("cluster-domain: file.test\ncluster-cidr: 10.1.0.0/16\ntls-san: [one]\ntoken: a secret of some length\n"))
	a.Setenv("SKERRY_CLUSTER_CIDR", "10.2.0.0/16")
	says(t, a.Must("config", "check"), "valid", a.ConfigFile)

	var shown []struct{ Name, Value, Source string }
	ok(t, json.Unmarshal([]byte(a.Must("-o", "json", "config", "--tls-san", "two", "show")), &shown))
	says(t, fmt.Sprint(shown),
		"{cluster-domain file.test "+a.ConfigFile+":1}", "{cluster-cidr 10.2.0.0/16 $SKERRY_CLUSTER_CIDR}", "{service-cidr 10.43.0.0/16 default}",
		"{tls-san one "+a.ConfigFile+":3} {tls-san two flag}", "{token (hidden) ")
}

func TestBashCompletesCommandsAndFlags(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	const script = `source <("$0" completion bash); COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _skerry; echo "${COMPREPLY[*]}"`
	for line, want := range map[string]string{
		"s":                     "server status service",
		"-d x etcd-snapshot re": "restore",
		"server --cluster-i":    "--cluster-init",
		"status --data-dir s":   "",
	} {
		r := a.Exec("bash", append([]string{"-c", script, testbed.Binary(t, "skerry")}, strings.Fields(line)...)...).Wait()
		if got := strings.TrimSpace(r.Stdout + r.Stderr); got != want {
			t.Errorf("skerry %s<TAB> offers %q, want %q", line, got, want)
		}
	}
}
