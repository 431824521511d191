// Command train trains and fine-tunes language models, and generates from,
// scores and tokenizes text with them. Run it with -help, or see docs/train.md.
package main

import "github.com/scree-ml/scree/train/cli"

func main() { cli.Main() }
