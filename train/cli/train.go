package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/train/internal/config"
	"github.com/scree-ml/scree/train/internal/job"
)

func trainCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var path string
	var overrides []string
	pathFlag(flags, &path, "config", "a YAML `file`, or the name of a bundled one: gpt2.yaml, smollm2.yaml, tiny.yaml")
	flags.Func("set", "`KEY=VALUE` overrides one key of the config; the value is YAML. The keys are\n"+keyList(),
		func(override string) error {
			overrides = append(overrides, override)
			return nil
		})
	resume := flags.Bool("resume", false, "continue from the output's latest checkpoint, or start if it holds nothing trained")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "config"); err != nil {
			return err
		}
		settings, err := config.Load(path, overrides)
		if err != nil {
			return err
		}
		r := &run{process: p, output: output(settings.Output)}
		if p.leads() {
			if err := r.output.check(*resume); err != nil {
				return settings.Blame("output", err)
			}
		}
		err = p.firstOnEachMachine(func() (err error) {
			r.Job, err = job.Prepare(ctx, settings, p.group)
			return err
		})
		if err != nil {
			return err
		}
		err = errors.Join(r.train(ctx, *resume), r.Close())
		if errors.Is(err, backend.ErrOutOfMemory) {
			err = fmt.Errorf("%w; lower train.batch_size, and raise train.grad_accum to keep the same updates, or set train.recompute=true", err)
		}
		return err
	}
}

// keyList has a line for each section.
func keyList() string {
	list, previous := "", ""
	for _, key := range config.Keys() {
		section, _, _ := strings.Cut(key, ".")
		if section != previous && list != "" {
			list += "\n"
		}
		list, previous = list+"  "+key, section
	}
	return list
}
