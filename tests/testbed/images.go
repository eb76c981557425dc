package testbed

import (
	"archive/tar"
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	certutil "k8s.io/client-go/util/cert"
)

// Image is the name of the image that Preload gives a host.
const Image = "images.test/busybox:1"

// newImage is this machine's static busybox, with the image's name in /name.
func newImage(t testing.TB, ref string) v1.Image {
	t.Helper()
	path, err := exec.LookPath("busybox")
	must(t, err)
	program, err := os.ReadFile(path)
	must(t, err)
	applets, err := exec.Command(path, "--list").Output()
	must(t, err)

	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	add := func(header tar.Header, data []byte) {
		header.Size = int64(len(data))
		must(t, w.WriteHeader(&header))
		_, err := w.Write(data)
		must(t, err)
	}
	add(tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755}, nil)
	add(tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}, nil)
	add(tar.Header{Name: "name", Mode: 0o644}, []byte(ref))
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, program)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, nil)
		}
	}
	must(t, w.Close())

	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: []string{"PATH=/bin"}}})
	must(t, err)
	image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
	must(t, err)
	return image
}

// Archive returns an image with this name, as `docker save` writes it.
func Archive(t testing.TB, ref string) []byte {
	t.Helper()
	tag, err := name.NewTag(ref)
	must(t, err)
	var archive bytes.Buffer
	must(t, tarball.Write(tag, newImage(t, ref), &archive))
	return archive.Bytes()
}

// Preload puts Image among the host's archives, as one that has lain there for a while.
func (h *Host) Preload() *Host {
	h.t.Helper()
	const path = "agent/images/busybox.tar"
	h.Write(path, Archive(h.t, Image))
	must(h.t, os.Chtimes(h.Path(path), time.Time{}, time.Now().Add(-time.Hour)))
	return h
}

// Registry is an image registry on a host, with TLS and a password.
type Registry struct {
	// Host is its address and port, and CA the authority of its certificate, in PEM.
	Host string
	CA   []byte
	// Served counts the requests that had the password.
	Served atomic.Int64

	t       testing.TB
	handler http.Handler
}

// Registry starts one.
func (h *Host) Registry(user, password string) *Registry {
	h.t.Helper()
	listener := h.Listen(5000)
	r := &Registry{Host: listener.Addr().String(), t: h.t, handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	chain, key, err := certutil.GenerateSelfSignedCertKey(h.IP.String(), nil, nil)
	must(h.t, err)
	cert, err := tls.X509KeyPair(chain, key)
	must(h.t, err)
	r.CA = chain
	server := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if u, p, _ := request.BasicAuth(); u != user || p != password {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			r.Served.Add(1)
			r.handler.ServeHTTP(w, request)
		}),
	}}
	server.StartTLS()
	h.t.Cleanup(server.Close)
	return r
}

// Push puts an image into the registry under its path and tag, as a mirror of its own registry has it.
func (r *Registry) Push(ref string) {
	r.t.Helper()
	backDoor := httptest.NewServer(r.handler)
	defer backDoor.Close()
	_, path, _ := strings.Cut(ref, "/")
	tag, err := name.NewTag(backDoor.Listener.Addr().String()+"/"+path, name.Insecure)
	must(r.t, err)
	must(r.t, remote.Write(tag, newImage(r.t, ref)))
}
