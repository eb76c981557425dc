package config

import (
	"fmt"
	"slices"
	"strings"
)

// Foreign is a k3s setting that skerry does not act on.
type Foreign struct {
	Setting
	// Refused says that ignoring it would lose something that the user counts on.
	Refused bool
	Reason  string
}

// ForeignSettings lists the k3s settings that skerry knows by name.
func ForeignSettings() []Foreign {
	const (
		noAddons = "skerry does not have this add-on"
		noBackup = "skerry does not schedule, prune or upload snapshots; run `skerry etcd-snapshot save` from a timer and copy the files off the host"
		whole    = "every server runs etcd and the whole control plane"
	)
	return slices.Concat(
		foreign(false, "use --kubelet-arg with the same name", Single, "image-service-endpoint image-credential-provider-bin-dir image-credential-provider-config"),
		foreign(false, "use --kubelet-arg with the same name", Switch, "protect-kernel-defaults"),
		foreign(false, "set enable_selinux in a containerd drop-in file", Switch, "selinux"),
		foreign(false, "skerry uses the host's own nft or iptables", Switch, "prefer-bundled-bin"),
		foreign(false, "flannel uses the node's address, or that of --flannel-iface", Switch, "flannel-external-ip"),
		foreign(false, "skerry pulls no images of its own", Single, "system-default-registry"),
		foreign(false, noAddons, Switch, "disable-helm-controller disable-network-policy"),
		foreign(false, noAddons, Single, "default-local-storage-path servicelb-namespace helm-job-image"),
		foreign(false, "skerry has no cloud controller", Switch, "disable-cloud-controller"),
		foreign(false, "skerry has no cloud controller", Repeated, "kube-cloud-controller-manager-arg"),
		foreign(false, "skerry has no tunnel to nodes", Single, "egress-selector-mode"),
		foreign(false, "skerry takes no scheduled snapshots", Switch, "etcd-disable-snapshots"),
		foreign(false, "the certificate only ever holds the names that are configured", Switch, "tls-san-security"),
		foreign(true, noBackup, Switch, "etcd-s3 etcd-s3-skip-ssl-verify etcd-s3-insecure"),
		foreign(true, noBackup, Single, "etcd-snapshot-schedule-cron etcd-snapshot-retention etcd-s3-endpoint etcd-s3-endpoint-ca "+
			"etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-region "+
			"etcd-s3-folder etcd-s3-proxy etcd-s3-timeout etcd-s3-retention etcd-s3-config-secret"),
		foreign(true, whole, Switch, "disable-apiserver disable-controller-manager disable-scheduler disable-etcd"),
		foreign(true, "use --etcd-arg listen-metrics-urls=http://ADDRESS:2381", Switch, "etcd-expose-metrics"),
		foreign(true, "skerry has no VPN integration", Single, "vpn-auth vpn-auth-file"),
		foreign(true, "skerry does not have this feature", Switch, "docker rootless embedded-registry with-node-id"),
	)
}

func foreign(refused bool, reason string, kind Kind, names string) []Foreign {
	var out []Foreign
	for name := range strings.FieldsSeq(names) {
		secret := strings.HasSuffix(name, "-key") || strings.HasSuffix(name, "-token") || name == "vpn-auth"
		out = append(out, Foreign{Setting: Setting{Name: name, Kind: kind, Secret: secret}, Refused: refused, Reason: reason})
	}
	return out
}

// Known lists the settings that may be written at all: skerry's own, then the foreign ones.
func Known() []Setting {
	all := Settings()
	for _, f := range ForeignSettings() {
		all = append(all, f.Setting)
	}
	return all
}

// checkForeign returns a warning for each foreign setting that is ignored, or the first refusal.
func (v Values) checkForeign() ([]string, error) {
	var warnings []string
	for _, f := range ForeignSettings() {
		items := v.items[f.Name]
		if len(items) == 0 {
			continue
		}
		if on, err := ParseSwitch(items[0].Text); f.Kind == Switch && err == nil && !on {
			continue
		}
		if f.Refused {
			return nil, fmt.Errorf("%s is not supported: %s", items[0].Source.describe(f.Name), f.Reason)
		}
		warnings = append(warnings, fmt.Sprintf("%s changes nothing: %s", items[0].Source.describe(f.Name), f.Reason))
	}
	return warnings, nil
}
