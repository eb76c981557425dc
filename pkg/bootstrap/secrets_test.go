package bootstrap_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"filippo.io/age"
	"pgregory.net/rapid"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/tests/fixture"
	"skerry/tests/seeded"
)

func TestSealedSecretsOpenWithTheirTokenAlone(t *testing.T) {
	secrets := fixture.Secrets(t)
	sealed := fixture.Must(secrets.Seal())
	for _, text := range []string{secrets.Password, secrets.Token().Reveal()} {
		if got, err := sealed.Open(fixture.Must(token.Parse(text))); err != nil || !reflect.DeepEqual(got, secrets) {
			t.Errorf("the secrets did not come back: %v", err)
		}
	}
	if _, err := sealed.Open(fixture.Must(token.Parse("wrong"))); !errors.Is(err, bootstrap.ErrWrongToken) {
		t.Errorf("a wrong password: %v", err)
	}
	if _, err := sealed.Open(token.Full([]byte("another authority"), token.Server, secrets.Password)); !errors.Is(err, bootstrap.ErrOtherCluster) {
		t.Errorf("another authority: %v", err)
	}
}

// This is what docs/formats.md promises to someone who has only the age program.
func TestKeyringIsAnAgeIdentityFile(t *testing.T) {
	secrets := fixture.Secrets(t)
	sealed := fixture.Must(secrets.Seal())
	file := fixture.Must(age.Decrypt(bytes.NewReader(sealed.Keyring), fixture.Must(age.NewScryptIdentity(secrets.Password))))
	plain := fixture.Must(io.ReadAll(fixture.Must(age.Decrypt(bytes.NewReader(sealed.Bundle), fixture.Must(age.ParseIdentities(file))...))))
	if !bytes.HasPrefix(plain, []byte(`{"version":1,"clusterID":"`+secrets.Bundle.ClusterID)) {
		t.Error("the bundle does not start with its version and ID")
	}
}

func TestNewerBundleIsRefusedAsNewer(t *testing.T) {
	if _, err := bootstrap.ParseBundle([]byte(`{"version":2,"roots":[]}`)); !datadir.IsNewerFormat(err) {
		t.Errorf("got %v", err)
	}
}

func TestDamagedSealedSecretsNeverOpen(t *testing.T) {
	secrets := fixture.Secrets(t)
	whole := fixture.Must(secrets.Seal())
	seeded.Check(t, func(t *rapid.T) {
		sealed := bootstrap.Sealed{Keyring: slices.Clone(whole.Keyring), Bundle: slices.Clone(whole.Bundle)}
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
	whole := fixture.Must(datadir.Encode(fixture.Secrets(t).Bundle))
	seeded.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(whole)-1).Draw(t, "from")
		to := min(len(whole), from+rapid.IntRange(0, 40).Draw(t, "length"))
		checkParsed(t, slices.Concat(whole[:from], []byte(rapid.StringMatching(`["{}:,a0]{0,3}`).Draw(t, "insert")), whole[to:]))
	})
}

func FuzzParseBundle(f *testing.F) {
	f.Add(fixture.Must(datadir.Encode(fixture.Secrets(f).Bundle)))
	f.Add([]byte(`{"version":1}`))
	f.Fuzz(func(t *testing.T, data []byte) { checkParsed(t, data) })
}

func checkParsed(t interface{ Fatalf(string, ...any) }, data []byte) {
	b, err := bootstrap.ParseBundle(data)
	if err != nil {
		return
	}
	if _, err := fixture.Must(b.Roots.Parse())[pki.EtcdPeerCA].Issue(pki.PeerLeaf("a"), time.Now()); err != nil {
		t.Fatalf("its authority cannot sign: %v", err)
	}
	if _, err := bootstrap.ParseBundle(fixture.Must(datadir.Encode(b))); err != nil {
		t.Fatalf("it does not read back: %v", err)
	}
}
