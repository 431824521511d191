package job

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// Preview returns the first examples as the model will see them, and the size of the run.
func (j *Job) Preview() (string, error) {
	const shown, measured = 3, 100_000
	var report strings.Builder
	for i := range min(j.Training.Len(), shown) {
		example, err := j.Training.At(i)
		if err != nil {
			return "", err
		}
		text := fmt.Sprintf("%.1000v", example)
		if j.task.Show != nil {
			text = j.task.Show(example)
		}
		fmt.Fprintf(&report, "--- example %d\n%s\n", i+1, text)
	}
	all, err := j.byLength(measured)
	if err != nil {
		return "", err
	}
	total := 0
	for _, s := range all {
		total += s.length
	}
	fmt.Fprintf(&report, "---\nexamples: %d to train on", j.Training.Len())
	if j.Validation != nil {
		fmt.Fprintf(&report, ", %d to validate on", j.Validation.Len())
	}
	if total > 0 {
		fmt.Fprintf(&report, "\nlengths: %d to %d tokens, with a median of %d and a mean of %.1f",
			all[len(all)-1].length, all[0].length, all[len(all)/2].length, float64(total)/float64(len(all)))
	}
	bytes, err := j.memoryOf(all, j.Train.BatchSize)
	fmt.Fprintf(&report, "\nsteps: %d, of %d examples each\nmemory: about %s for a step of the longest examples\n", j.Steps(), j.examplesPerStep(), humanize.IBytes(bytes))
	return report.String(), err
}
