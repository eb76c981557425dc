// Package etcd owns the in-process etcd member: its configuration, its life, its membership
// calls, and reading its files while it is stopped.
package etcd

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strconv"
)

// ID is a member's ID. As text it is hex, as etcdctl prints it.
type ID uint64

// NewID returns a random ID.
func NewID() ID {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return max(ID(binary.BigEndian.Uint64(b[:])), 1)
}

func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	if err != nil {
		return fmt.Errorf("reading a member ID: %w", err)
	}
	*id = ID(n)
	return nil
}
