package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// Pack compresses the programs in one directory into another, as Open reads them. The same
// programs give the same bytes.
func Pack(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(4<<20))
	if err != nil {
		return err
	}
	var programs []Program
	for _, e := range entries {
		plain, err := os.ReadFile(filepath.Join(from, e.Name()))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, e.Name()+Suffix), encoder.EncodeAll(plain, nil), 0o644); err != nil {
			return err
		}
		sum := sha256.Sum256(plain)
		programs = append(programs, Program{Name: e.Name(), Size: int64(len(plain)), SHA256: hex.EncodeToString(sum[:])})
	}
	index, err := json.Marshal(programs)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(to, IndexFile), index, 0o644)
}
