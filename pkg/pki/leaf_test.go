package pki

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skerry/pkg/datadir"
)

func TestLeavesAreKeptUntilTheyAreOldOrForOtherNames(t *testing.T) {
	now, files := time.Now(), Files{Dir: datadir.Dir(t.TempDir())}
	roots, err := files.NewRoots(now)
	if err != nil {
		t.Fatal(err)
	}
	authorities, _ := roots.Parse()
	serial := func(ip string, at time.Time) string {
		if err := files.EnsureLeaves(authorities, ServerLeaves("a", ip, []string{"b", "a"}), at); err != nil {
			t.Fatal(err)
		}
		cert, err := files.Load(Serving)
		if err != nil || cert.Leaf.VerifyHostname(ip) != nil {
			t.Fatalf("the certificate is not for %s: %v", ip, err)
		}
		return cert.Leaf.SerialNumber.String()
	}
	first := serial("10.0.0.1", now)
	if serial("10.0.0.1", now.AddDate(0, 6, 0)) != first {
		t.Error("a good certificate was replaced")
	}
	moved := serial("10.0.0.2", now)
	if moved == first || serial("10.0.0.2", now.AddDate(0, 10, 0)) == moved {
		t.Error("a certificate for another address, or near its end, was kept")
	}
}

func TestAuthoritiesThatWouldWeakenEachOtherAreRefused(t *testing.T) {
	roots, err := Files{Dir: datadir.Dir(t.TempDir())}.NewRoots(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	authorities, _ := roots.Parse()
	leaf, _ := authorities[ServerCA].Issue(PeerLeaf("a"), time.Now())
	for want, change := range map[string]func(*Roots){
		"<nil>":               func(r *Roots) { r.ClientCA = r.ServerCA },
		"shares its key":      func(r *Roots) { r.EtcdPeerCA = r.ClientCA },
		"does not belong":     func(r *Roots) { r.ServerCA.Key = r.ClientCA.Key },
		"holds a private key": func(r *Roots) { r.ServerCA.Cert += r.ServerCA.Key },
		"may not sign":        func(r *Roots) { r.ServerCA = leaf },
	} {
		changed := roots
		change(&changed)
		if _, err := changed.Parse(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
