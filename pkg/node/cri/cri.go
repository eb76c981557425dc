// Package cri connects to a container runtime.
package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	criapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Dial returns a connection that is made when it is first used.
func Dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///runtime", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		}))
}

// Ask returns the runtime's name and version, or why it does not answer.
func Ask(ctx context.Context, socket string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// gRPC would bury the cause under its own words.
	probe, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
	if err != nil {
		return "", err
	}
	_ = probe.Close()
	conn, err := Dial(socket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	version, err := criapi.NewRuntimeServiceClient(conn).Version(ctx, &criapi.VersionRequest{})
	switch {
	case status.Code(err) == codes.Unimplemented:
		return "", errors.New("it does not serve CRI v1; if it is Docker's containerd, take cri out of disabled_plugins in its config.toml")
	case err != nil:
		return "", fmt.Errorf("it says: %s", status.Convert(err).Message())
	}
	return version.RuntimeName + " " + version.RuntimeVersion, nil
}
