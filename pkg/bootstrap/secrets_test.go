package bootstrap

import (
	"bytes"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"filippo.io/age"
	"pgregory.net/rapid"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/tests/seeded"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newSecrets(t testing.TB) Secrets {
	t.Helper()
	roots := must(pki.Files{Dir: datadir.Dir(t.TempDir())}.NewRoots(time.Now()))
	settings := config.ClusterWide{
		ClusterCIDR: netip.MustParsePrefix("10.42.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.43.0.0/16"), ClusterDomain: "cluster.local", NodePortRange: "1-2",
	}
	return must(NewSecrets(NewBundle(roots, settings, "", time.Now()), token.NewPassword()))
}

func TestSealedSecretsOpenWithTheirTokenAlone(t *testing.T) {
	secrets := newSecrets(t)
	sealed := must(secrets.Seal())
	for _, text := range []string{secrets.Password, secrets.Token().Reveal()} {
		if got, err := sealed.Open(must(token.Parse(text))); err != nil || !reflect.DeepEqual(got, secrets) {
			t.Errorf("the secrets did not come back: %v", err)
		}
	}
	if _, err := sealed.Open(must(token.Parse("wrong"))); !errors.Is(err, ErrWrongToken) {
		t.Errorf("a wrong password: %v", err)
	}
	if _, err := sealed.Open(token.Full([]byte("another authority"), token.Server, secrets.Password)); !errors.Is(err, ErrOtherCluster) {
		t.Errorf("another authority: %v", err)
	}
}

// This is what docs/formats.md promises to someone who has only the age program.
func TestKeyringIsAnAgeIdentityFile(t *testing.T) {
	secrets := newSecrets(t)
	sealed := must(secrets.Seal())
	file := must(decrypt(sealed.Keyring, must(age.NewScryptIdentity(secrets.Password))))
	plain := must(decrypt(sealed.Bundle, must(age.ParseIdentities(bytes.NewReader(file)))...))
	if !bytes.HasPrefix(plain, []byte(`{"version":1,"clusterID":"`+secrets.Bundle.ClusterID)) {
		t.Error("the bundle does not start with its version and ID")
	}
}

func TestNewerBundleIsRefusedAsNewer(t *testing.T) {
	if _, err := ParseBundle([]byte(`{"version":2,"roots":[]}`)); !datadir.IsNewerFormat(err) {
		t.Errorf("got %v", err)
	}
}

func TestDamagedSealedSecretsNeverOpen(t *testing.T) {
	secrets := newSecrets(t)
	whole := must(secrets.Seal())
	seeded.Check(t, func(t *rapid.T) {
		sealed := Sealed{Keyring: slices.Clone(whole.Keyring), Bundle: slices.Clone(whole.Bundle)}
		part := rapid.SampledFrom([]*[]byte{&sealed.Keyring, &sealed.Bundle}).Draw(t, "part")
		at := rapid.IntRange(0, len(*part)-1).Draw(t, "at")
		if rapid.Bool().Draw(t, "cut") {
			*part = (*part)[:at]
		} else {
			(*part)[at] ^= 0x80
		}
		if _, err := sealed.Open(secrets.Token()); err == nil {
			t.Fatal("it opened")
		}
	})
}

func TestAnyBundleThatParsesCanBeUsed(t *testing.T) {
	whole := must(datadir.Encode(newSecrets(t).Bundle))
	seeded.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(whole)-1).Draw(t, "from")
		to := min(len(whole), from+rapid.IntRange(0, 40).Draw(t, "length"))
		checkParsed(t, slices.Concat(whole[:from], []byte(rapid.StringMatching(`["{}:,a0]{0,3}`).Draw(t, "insert")), whole[to:]))
	})
}

func FuzzParseBundle(f *testing.F) {
	f.Add(must(datadir.Encode(newSecrets(f).Bundle)))
	f.Add([]byte(`{"version":1}`))
	f.Fuzz(func(t *testing.T, data []byte) { checkParsed(t, data) })
}

func checkParsed(t interface{ Fatalf(string, ...any) }, data []byte) {
	b, err := ParseBundle(data)
	if err != nil {
		return
	}
	if _, err := must(b.Roots.Parse())[pki.EtcdPeerCA].Issue(pki.PeerLeaf("a"), time.Now()); err != nil {
		t.Fatalf("its authority cannot sign: %v", err)
	}
	if _, err := ParseBundle(must(datadir.Encode(b))); err != nil {
		t.Fatalf("it does not read back: %v", err)
	}
}
