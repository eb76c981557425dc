// Package manifests holds the Kubernetes objects that every cluster gets.
package manifests

import "embed"

// Files is the YAML files of this directory.
//
//go:embed *.yaml
var Files embed.FS
