package host

import "testing"

func TestNFTablesIsChosenOnlyWhereKubeProxyTakesIt(t *testing.T) {
	for versions, want := range map[[2]string]bool{
		{"nftables v1.0.6 (Lester Gooch #5)\n", "6.1.0-18-amd64"}:        true,
		{"nftables v1.0.9 (Old Doc Yak #3)\n", "6.6.31+rpt-rpi-v8"}:      true,
		{"nftables v1.0.4 (Lester Gooch #3)\n", "4.18.0-553.el8.x86_64"}: false,
		{"nftables v0.9.8 (E.D.S.)\n", "5.15.0"}:                         false,
		{"", "6.1.0"}:                                                    false,
	} {
		if suitsKubeProxy(versions[0], versions[1]) != want {
			t.Errorf("%q: want %v", versions, want)
		}
	}
}
