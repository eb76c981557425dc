package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"

	"k8s.io/client-go/util/keyutil"

	"skerry/pkg/textfile"
)

// ParseKey reads an RSA or ECDSA private key in PEM form.
func ParseKey(data []byte) (crypto.Signer, error) {
	if text, err := textfile.Decode(data); err == nil {
		key, _ := keyutil.ParsePrivateKeyPEM(text)
		switch key := key.(type) {
		case *rsa.PrivateKey:
			return key, nil
		case *ecdsa.PrivateKey:
			return key, nil
		}
	}
	return nil, errors.New("the key is not an RSA or ECDSA private key in PEM form without a passphrase")
}

func newECKey() (crypto.Signer, string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	encoded, err := keyutil.MarshalPrivateKeyToPEM(key)
	return key, string(encoded), err
}

// newRSAKey is for service-account tokens: RS256 is the one algorithm that every OIDC consumer takes.
func newRSAKey() (string, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", err
	}
	encoded, err := keyutil.MarshalPrivateKeyToPEM(key)
	return string(encoded), err
}

func samePublicKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}
