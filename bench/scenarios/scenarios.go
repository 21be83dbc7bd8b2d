// Package scenarios holds the built-in loads of "pandad bench" as YAML files.
// To make your own, copy one; load.Scenario describes every key.
package scenarios

import "embed"

// Files has one NAME.yaml for each scenario.
//
//go:embed *.yaml
var Files embed.FS
