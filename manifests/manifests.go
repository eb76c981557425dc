// Package manifests holds the Kubernetes objects that every cluster gets.
package manifests

import "embed"

// Files is the YAML files of this directory. $CLUSTER_DNS in them stands for that address.
//
//go:embed *.yaml
var Files embed.FS

// AddonCRD defines the objects that record what became of each file, so it comes before them all.
//
//go:embed crd/addon.yaml
var AddonCRD string
