package images

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// Namespace is where containerd keeps Kubernetes' images.
const Namespace = "k8s.io"

const (
	// pinnedLabel keeps the kubelet from collecting an image.
	pinnedLabel = "io.cri-containerd.pinned"
	// originLabel says which archive an image came from, so containerd's own store is the record of
	// what has been imported.
	originLabel = "skerry.io/archive"
)

// Store is containerd's images.
type Store struct {
	Conn   *grpc.ClientConn
	Socket string
	// Ctr is the program that imports, in a process that ends and gives its memory back.
	Ctr         string
	Snapshotter string
}

func inNamespace(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", Namespace)
}

// imported returns the names of the images that came from archives, by origin.
func (s Store) imported(ctx context.Context) (map[origin][]string, error) {
	list, err := imagesapi.NewImagesClient(s.Conn).List(inNamespace(ctx), &imagesapi.ListImagesRequest{})
	if err != nil {
		return nil, err
	}
	names := map[origin][]string{}
	for _, image := range list.Images {
		if o := origin(image.Labels[originLabel]); o != "" {
			names[o] = append(names[o], image.Name)
		}
	}
	return names, nil
}

// unpin leaves the image to the kubelet, which removes it when it needs the room.
func (s Store) unpin(ctx context.Context, name string) error {
	_, err := imagesapi.NewImagesClient(s.Conn).Update(inNamespace(ctx), &imagesapi.UpdateImageRequest{
		Image:      &imagesapi.Image{Name: name},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"labels." + pinnedLabel, "labels." + originLabel}},
	})
	return err
}

// load imports an archive, whichever of the compressions it has.
func (s Store) load(ctx context.Context, archive io.Reader, o origin) error {
	plain, err := decompress(bufio.NewReader(archive))
	if err != nil {
		return err
	}
	defer plain.Close()
	cmd := exec.CommandContext(ctx, s.Ctr, "--address", s.Socket, "--namespace", Namespace, "images", "import", "--local",
		"--snapshotter", s.Snapshotter, "--label", pinnedLabel+"=pinned", "--label", originLabel+"="+string(o), "-")
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr = plain, &complaint
	if err := cmd.Run(); err != nil {
		if _, last, found := strings.Cut(complaint.String(), "ctr: "); found {
			return errors.New(strings.TrimSpace(last))
		}
		return fmt.Errorf("%w %s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return nil
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := r.Peek(4) // a shorter file is no archive, which ctr will say
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(r)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}) || bytes.HasSuffix(magic, []byte{0x2a, 0x4d, 0x18}):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}
