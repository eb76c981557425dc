package apiserver

import (
	_ "unsafe" // for go:linkname

	"go.uber.org/zap"
)

// The API server's etcd clients write JSON straight to standard error, through a logger that
// upstream builds in init and offers no way to replace. The test of the log's format under a lost
// quorum fails if this name stops matching.
//
//go:linkname etcdClientLogger k8s.io/apiserver/pkg/storage/storagebackend/factory.etcd3ClientLogger
var etcdClientLogger *zap.Logger
