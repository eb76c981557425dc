package images

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"runtime"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Pause is the name of the built-in image that holds each pod's namespaces. No registry has it.
const Pause = "skerry.invalid/pause:builtin"

// pauseArchive wraps the pause program as `docker save` would. The same program gives the same bytes.
func pauseArchive(program []byte) ([]byte, error) {
	layer, errLayer := tarOf(entry{"pause", program})
	config, errConfig := json.Marshal(ocispec.Image{
		Platform: ocispec.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH},
		Config:   ocispec.ImageConfig{User: "65535:65535", Entrypoint: []string{"/pause"}},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
	})
	manifest, errManifest := json.Marshal([]struct {
		Config           string
		RepoTags, Layers []string
	}{{"config.json", []string{Pause}, []string{"layer.tar"}}})
	archive, err := tarOf(entry{"layer.tar", layer}, entry{"config.json", config}, entry{"manifest.json", manifest})
	return archive, errors.Join(errLayer, errConfig, errManifest, err)
}

type entry struct {
	name string
	data []byte
}

func tarOf(entries ...entry) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: e.name, Mode: 0o755, Size: int64(len(e.data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
