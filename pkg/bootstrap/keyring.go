package bootstrap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"skerry/pkg/token"
)

const (
	// A generated password cannot be guessed whatever a guess costs. A chosen one gets about
	// half a second and 128 MiB, which a small board still has.
	generatedWorkFactor = 10
	chosenWorkFactor    = 17
	// maxWorkFactor bounds what a foreign file can make this host spend.
	maxWorkFactor = 20

	keyringHeader  = "# skerry keyring, version "
	keyringVersion = 1
	maxPlaintext   = 1 << 20
)

// ErrWrongToken means that the token's password does not open the keyring.
var ErrWrongToken = errors.New("the token does not open the cluster's keyring")

// Keyring is a list of age identities, oldest first. The newest encrypts, and all decrypt.
type Keyring []string

// NewKeyring returns a ring of one new key.
func NewKeyring() (Keyring, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	return Keyring{identity.String()}, nil
}

func (k Keyring) identities() ([]*age.X25519Identity, error) {
	if len(k) == 0 {
		return nil, errors.New("the keyring is empty")
	}
	var out []*age.X25519Identity
	for _, line := range k {
		identity, err := age.ParseX25519Identity(line)
		if err != nil {
			return nil, errors.New("the keyring is damaged")
		}
		out = append(out, identity)
	}
	return out, nil
}

// Wrap encrypts the ring with a password. Inside is an identity file that the age program reads.
func (k Keyring) Wrap(password string) ([]byte, error) {
	recipient, err := age.NewScryptRecipient(password)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(chosenWorkFactor)
	if token.IsGenerated(password) {
		recipient.SetWorkFactor(generatedWorkFactor)
	}
	return encrypt(fmt.Appendf(nil, "%s%d\n%s\n", keyringHeader, keyringVersion, strings.Join(k, "\n")), recipient)
}

// UnwrapKeyring opens a wrapped ring.
func UnwrapKeyring(wrapped []byte, password string) (Keyring, error) {
	identity, err := age.NewScryptIdentity(password)
	if err != nil {
		return nil, err
	}
	identity.SetMaxWorkFactor(maxWorkFactor)
	text, err := decrypt(wrapped, identity)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, ErrWrongToken
	}
	if err != nil {
		return nil, fmt.Errorf("the keyring is damaged: %w", err)
	}
	header, keys, _ := strings.Cut(string(text), "\n")
	if header != fmt.Sprint(keyringHeader, keyringVersion) {
		return nil, fmt.Errorf("the keyring is not of format version %d; use the newer skerry that wrote it", keyringVersion)
	}
	ring := Keyring(strings.Fields(keys))
	_, err = ring.identities()
	return ring, err
}

// Encrypt encrypts data to the newest key.
func (k Keyring) Encrypt(data []byte) ([]byte, error) {
	identities, err := k.identities()
	if err != nil {
		return nil, err
	}
	return encrypt(data, identities[len(identities)-1].Recipient())
}

// Decrypt opens data that was encrypted to any of the keys.
func (k Keyring) Decrypt(data []byte) ([]byte, error) {
	parsed, err := k.identities()
	if err != nil {
		return nil, err
	}
	var identities []age.Identity
	for _, identity := range parsed {
		identities = append(identities, identity)
	}
	return decrypt(data, identities...)
}

func encrypt(data []byte, to age.Recipient) ([]byte, error) {
	r, err := age.EncryptReader(bytes.NewReader(data), to)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func decrypt(data []byte, with ...age.Identity) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(data), with...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, maxPlaintext))
}
