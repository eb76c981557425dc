package pki

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"k8s.io/client-go/util/keyutil"

	"skerry/pkg/datadir"
	"skerry/pkg/textfile"
)

const (
	serviceKeyFile = "service.key"
	etcdJWTKeyFile = "etcd/jwt.key"
)

// Files is the server/tls directory of a data directory.
//
// The authorities there may be the user's own files, so they are never rewritten. Components read
// clean copies under derived/ instead, each with just the certificates that it should trust.
type Files struct{ Dir datadir.Dir }

// Trust is a file with the authority's own certificate alone.
func (f Files) Trust(n AuthorityName) string { return f.Dir.TLS("derived", n.flat()+".crt") }

// SigningKey is the key of Trust.
func (f Files) SigningKey(n AuthorityName) string { return f.Dir.TLS("derived", n.flat()+".key") }

// ServerChain is the server authority with its chain, as clients and pods get it.
func (f Files) ServerChain() string { return f.Dir.TLS("derived", "server-ca-chain.crt") }

// ServiceAccountKey signs service-account tokens.
func (f Files) ServiceAccountKey() string { return f.Dir.TLS("derived", serviceKeyFile) }

// EtcdJWTKey signs the tokens of etcd's own authentication.
func (f Files) EtcdJWTKey() string { return f.Dir.TLS(etcdJWTKeyFile) }

// EtcdJWTPublicKey verifies them.
func (f Files) EtcdJWTPublicKey() string { return f.Dir.TLS("etcd/jwt.pub") }

// Cert is a leaf's certificate.
func (f Files) Cert(n LeafName) string { return f.Dir.TLS(string(n) + ".crt") }

// Key is a leaf's key.
func (f Files) Key(n LeafName) string { return f.Dir.TLS(string(n) + ".key") }

// NewRoots returns the roots of a new cluster: what the user has placed in the directory, and
// fresh ones for the rest. It writes nothing.
func (f Files) NewRoots(now time.Time) (Roots, error) {
	roots, err := f.readRoots()
	if err != nil {
		return Roots{}, err
	}
	for _, p := range roots.pairs() {
		base := f.Dir.TLS(string(p.name))
		switch {
		case *p.pair == Pair{}:
			if *p.pair, err = NewAuthority(p.name, now); err != nil {
				return Roots{}, err
			}
		case p.pair.Cert == "" || p.pair.Key == "":
			return Roots{}, fmt.Errorf("an authority needs both %[1]s.crt and %[1]s.key; add the missing one, or remove the other to have a new authority made", base)
		}
	}
	if roots.ServiceAccountKey == "" {
		if roots.ServiceAccountKey, err = newRSAKey(); err != nil {
			return Roots{}, err
		}
	}
	// The signing method that etcd is told must fit this key, so it is never the user's.
	if _, roots.EtcdJWTKey, err = newECKey(); err != nil {
		return Roots{}, err
	}
	all, err := roots.Parse()
	if err != nil {
		return Roots{}, fmt.Errorf("cannot use the authorities in %s: %w", f.Dir.TLS(), err)
	}
	for name, a := range all {
		if c := a.Certificate(); now.Before(c.NotBefore) || now.After(c.NotAfter) {
			return Roots{}, fmt.Errorf("%s.crt is valid from %s to %s, and this host's clock says %s; replace the authority or set the clock",
				f.Dir.TLS(string(name)), c.NotBefore.Format(time.RFC3339), c.NotAfter.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
		}
	}
	return roots, nil
}

func (f Files) readRoots() (Roots, error) {
	var roots Roots
	var errs []error
	read := func(name string) string {
		text, err := textfile.Read(f.Dir.TLS(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
		return string(text)
	}
	for _, p := range roots.pairs() {
		*p.pair = Pair{Cert: read(string(p.name) + ".crt"), Key: read(string(p.name) + ".key")}
	}
	roots.ServiceAccountKey = read(serviceKeyFile)
	return roots, errors.Join(errs...)
}

// CheckAgainst refuses if an authority or key on disk is not the cluster's.
func (f Files) CheckAgainst(cluster Roots) error {
	disk, err := f.readRoots()
	if err != nil {
		return err
	}
	differs := func(name string) error {
		return fmt.Errorf("%s is not the one that this cluster uses, and skerry never overwrites it; move it away to get the cluster's", f.Dir.TLS(name))
	}
	want := cluster.pairs()
	for i, p := range disk.pairs() {
		if p.pair.Cert != "" && !sameCert(p.pair.Cert, want[i].pair.Cert) {
			return differs(string(p.name) + ".crt")
		}
		if p.pair.Key != "" && !sameKey(p.pair.Key, want[i].pair.Key) {
			return differs(string(p.name) + ".key")
		}
	}
	if disk.ServiceAccountKey != "" && !sameKey(disk.ServiceAccountKey, cluster.ServiceAccountKey) {
		return differs(serviceKeyFile)
	}
	return nil
}

func sameCert(a, b string) bool {
	x, errX := ParseCerts([]byte(a))
	y, errY := ParseCerts([]byte(b))
	return errX == nil && errY == nil && x[0].Equal(y[0])
}

func sameKey(a, b string) bool {
	x, errX := ParseKey([]byte(a))
	y, errY := ParseKey([]byte(b))
	return errX == nil && errY == nil && samePublicKey(x.Public(), y.Public())
}

// Install writes the roots that are missing and all derived files. Call CheckAgainst first.
func (f Files) Install(roots Roots) error {
	all, err := roots.Parse()
	if err != nil {
		return err
	}
	jwtKey, err := ParseKey([]byte(roots.EtcdJWTKey))
	if err != nil {
		return err
	}
	jwtPublic, err := x509.MarshalPKIXPublicKey(jwtKey.Public())
	if err != nil {
		return err
	}

	var errs []error
	write := func(path, text string) { errs = append(errs, datadir.WriteFile(path, []byte(text), 0o600)) }
	keep := func(name, text string) {
		path := f.Dir.TLS(name)
		if info, err := os.Stat(path); err != nil || info.Size() == 0 {
			write(path, text)
		} else {
			errs = append(errs, datadir.SetMode(path, 0o600))
		}
	}
	for _, p := range roots.pairs() {
		keep(string(p.name)+".crt", p.pair.Cert)
		keep(string(p.name)+".key", p.pair.Key)
		write(f.Trust(p.name), string(encodeCerts(all[p.name].Certificate())))
	}
	keep(serviceKeyFile, roots.ServiceAccountKey)
	write(f.ServiceAccountKey(), roots.ServiceAccountKey)
	write(f.SigningKey(ServerCA), roots.ServerCA.Key)
	write(f.SigningKey(ClientCA), roots.ClientCA.Key)
	write(f.ServerChain(), string(all[ServerCA].ChainPEM()))
	write(f.EtcdJWTKey(), roots.EtcdJWTKey)
	write(f.EtcdJWTPublicKey(), string(pem.EncodeToMemory(&pem.Block{Type: keyutil.PublicKeyBlockType, Bytes: jwtPublic})))
	errs = append(errs, datadir.SetMode(f.Dir.TLS(), 0o700), datadir.SetMode(f.Dir.TLS("etcd"), 0o700))
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Standalone fills the directory with new authorities and one server's certificates, for a program
// that belongs to no cluster.
func (f Files) Standalone(name, address string, now time.Time) (Roots, error) {
	roots, err := f.NewRoots(now)
	if err != nil {
		return Roots{}, err
	}
	authorities, err := roots.Parse()
	if err != nil {
		return Roots{}, err
	}
	if err := f.Install(roots); err != nil {
		return Roots{}, err
	}
	return roots, f.EnsureLeaves(authorities, ServerLeaves(name, address, nil), now)
}
