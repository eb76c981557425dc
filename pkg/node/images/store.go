package images

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	"github.com/containerd/containerd/api/types"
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
	// originPrefix starts a label for each archive that holds an image, so containerd's own store is
	// the record of what has been imported.
	originPrefix = "skerry.io/archive-"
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
		for label := range image.Labels {
			if o, ok := strings.CutPrefix(label, originPrefix); ok {
				names[origin(o)] = append(names[origin(o)], image.Name)
			}
		}
	}
	return names, nil
}

// release forgets that the image is in an archive. Once it is in none, the kubelet may collect it.
func (s Store) release(ctx context.Context, name string, o origin) error {
	have, err := s.imported(ctx)
	if err != nil {
		return err
	}
	labels := []string{"labels." + originPrefix + string(o), "labels." + pinnedLabel}
	for other, names := range have {
		if other != o && slices.Contains(names, name) {
			labels = labels[:1]
		}
	}
	return s.update(ctx, &imagesapi.Image{Name: name}, labels...)
}

func (s Store) update(ctx context.Context, image *imagesapi.Image, fields ...string) error {
	// containerd crashes on an image with no target, even one that the mask leaves alone.
	image.Target = &types.Descriptor{}
	_, err := imagesapi.NewImagesClient(s.Conn).Update(inNamespace(ctx), &imagesapi.UpdateImageRequest{Image: image, UpdateMask: &fieldmaskpb.FieldMask{Paths: fields}})
	return err
}

// load imports an archive. That replaces an image's labels, so it puts back those of other archives.
func (s Store) load(ctx context.Context, archive io.Reader, o origin) error {
	before, err := s.imported(ctx)
	if err != nil {
		return err
	}
	failure := s.runImport(ctx, archive, o)
	after, err := s.imported(ctx)
	for other, names := range before {
		for _, name := range names {
			if label := originPrefix + string(other); slices.Contains(after[o], name) {
				err = errors.Join(err, s.update(ctx, &imagesapi.Image{Name: name, Labels: map[string]string{label: "true"}}, "labels."+label))
			}
		}
	}
	return cmp.Or(failure, err)
}

// runImport takes an archive in any of the compressions.
func (s Store) runImport(ctx context.Context, archive io.Reader, o origin) error {
	plain, err := decompress(bufio.NewReader(archive))
	if err != nil {
		return err
	}
	defer plain.Close()
	cmd := exec.CommandContext(ctx, s.Ctr, "--address", s.Socket, "--namespace", Namespace, "images", "import", "--local",
		"--snapshotter", s.Snapshotter, "--label", pinnedLabel+"=pinned", "--label", originPrefix+string(o)+"=true", "-")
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
