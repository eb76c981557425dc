package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Record is a value that is stored as a JSON object with a "version" member.
type Record interface {
	// FormatVersion is the version that this build writes, and the newest that it reads.
	FormatVersion() int
}

// NewerFormatError reports a record written by a later skerry.
type NewerFormatError struct{ Found, Known int }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("it has format version %d and this skerry reads up to version %d; use the newer skerry that wrote it", e.Found, e.Known)
}

// Encode returns the record's stored form.
func Encode(r Record) ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	out := fmt.Appendf(nil, `{"version":%d`, r.FormatVersion())
	if len(body) > len("{}") {
		out = append(out, ',')
	}
	return append(append(out, body[1:]...), '\n'), nil
}

// Decode parses a record's stored form. Its errors never quote the data, which may be secret.
func Decode[R Record](data []byte) (R, error) {
	var r, zero R
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &head) != nil || head.Version < 1 {
		return zero, errors.New("it is damaged: it is not a JSON object with a version")
	}
	if head.Version > r.FormatVersion() {
		return zero, &NewerFormatError{Found: head.Version, Known: r.FormatVersion()}
	}
	if json.Unmarshal(data, &r) != nil {
		return zero, errors.New("it is damaged: a field has the wrong form")
	}
	return r, nil
}

// WriteRecord stores r at path, for its owner alone.
func WriteRecord(path string, r Record) error {
	data, err := Encode(r)
	if err != nil {
		return err
	}
	return WriteFile(path, data, 0o600)
}

// ReadRecord returns the record at path, or nil if there is no such file.
func ReadRecord[R Record](path string) (*R, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r, err := Decode[R](data)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return &r, nil
}

// IsNewerFormat reports whether err is about a record written by a later skerry.
func IsNewerFormat(err error) bool {
	_, newer := errors.AsType[*NewerFormatError](err)
	return newer
}
