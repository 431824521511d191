// Package configs holds the configs that are bundled with the train command.
package configs

import "embed"

// Files holds them by name, such as "gpt2.yaml".
//
//go:embed *.yaml
var Files embed.FS
