package cli_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/scree-ml/scree/train/cli"
)

func ExampleRun() {
	status := cli.Run(context.Background(), []string{"-config", "tiny.yaml", "-set", "schedule.warmup=5"}, io.Discard, os.Stdout)
	fmt.Println(status)
	// Output:
	// train: -set schedule.warmup=5: schedule: unknown key "warmup"; did you mean "warmup_steps"?
	// 1
}
