// Package config reads and checks the YAML that describes a run.
package config

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Config is a run. docs/train.md describes each key.
type Config struct {
	Model struct {
		From   string         `yaml:"from,omitempty"`
		Type   string         `yaml:"type,omitempty"`
		Config map[string]any `yaml:"config,omitempty"`
		LoRA   struct {
			Rank    int      `yaml:"rank"`
			Alpha   float64  `yaml:"alpha,omitempty"`
			Targets []string `yaml:"targets"`
			Dropout float64  `yaml:"dropout"`
		} `yaml:"lora,omitempty"`
	} `yaml:"model"`
	Tokenizer string `yaml:"tokenizer,omitempty"`
	Data      struct {
		Train       []string `yaml:"train"`
		Val         []string `yaml:"val,omitempty"`
		ValFraction float64  `yaml:"val_fraction"`
		Field       string   `yaml:"field,omitempty"`
		SeqLen      int      `yaml:"seq_len"`
		Shuffle     bool     `yaml:"shuffle"`
	} `yaml:"data"`
	Train struct {
		Steps           int     `yaml:"steps"`
		BatchSize       int     `yaml:"batch_size"`
		GradAccum       int     `yaml:"grad_accum"`
		ClipNorm        float64 `yaml:"clip_norm"`
		Seed            int     `yaml:"seed"`
		Device          string  `yaml:"device"`
		Precision       string  `yaml:"precision"`
		Recompute       bool    `yaml:"recompute"`
		EvalEvery       int     `yaml:"eval_every"`
		EvalBatches     int     `yaml:"eval_batches"`
		SaveEvery       int     `yaml:"save_every"`
		KeepCheckpoints int     `yaml:"keep_checkpoints"`
	} `yaml:"train"`
	Optimizer struct {
		Name        string    `yaml:"name"`
		LR          float64   `yaml:"lr"`
		Betas       []float64 `yaml:"betas,omitempty"`
		Eps         float64   `yaml:"eps"`
		WeightDecay float64   `yaml:"weight_decay"`
		Momentum    float64   `yaml:"momentum,omitempty"`
		Nesterov    bool      `yaml:"nesterov,omitempty"`
		Alpha       float64   `yaml:"alpha,omitempty"`
		Sharded     bool      `yaml:"sharded,omitempty"`
	} `yaml:"optimizer"`
	Schedule struct {
		Name        string  `yaml:"name"`
		WarmupSteps int     `yaml:"warmup_steps"`
		MinLR       float64 `yaml:"min_lr"`
	} `yaml:"schedule"`
	Sample struct {
		Prompt      string  `yaml:"prompt,omitempty"`
		MaxTokens   int     `yaml:"max_tokens"`
		Temperature float64 `yaml:"temperature"`
		TopK        int     `yaml:"top_k"`
	} `yaml:"sample"`
	Output string `yaml:"output"`

	file    string
	origins map[string]string // where each key was set
}

func defaults(file string) *Config {
	c := &Config{file: file, origins: make(map[string]string)}
	c.Model.LoRA.Rank, c.Model.LoRA.Alpha = 8, 16
	c.Data.Shuffle, c.Train.KeepCheckpoints = true, 2
	c.Train.GradAccum, c.Train.ClipNorm, c.Train.Device, c.Train.Precision = 1, 1, "auto", "f32"
	c.Optimizer.Name, c.Optimizer.LR, c.Optimizer.Betas = "adamw", 3e-4, []float64{0.9, 0.999}
	c.Optimizer.Eps, c.Optimizer.WeightDecay = 1e-8, 0.01
	c.Schedule.Name = "constant"
	c.Sample.Temperature, c.Sample.TopK = 0.7, 40
	return c
}

// Blame returns err as the fault of a key, with the place where that was set.
func (c *Config) Blame(key string, err error) error {
	origin, ok := c.origins[key]
	if !ok {
		origin = c.file
	}
	return fmt.Errorf("%s: %s: %w", origin, key, err)
}

// Has reports whether the user set a key.
func (c *Config) Has(key string) bool {
	_, ok := c.origins[key]
	return ok
}

// Resolved returns the config as YAML with its overrides and defaults, which
// describes the same run.
func (c Config) Resolved() ([]byte, error) {
	if !c.Has("model.lora") {
		c.Model.LoRA = Config{}.Model.LoRA
	}
	if !c.Has("optimizer.betas") && c.Optimizer.Name == "lion" {
		c.Optimizer.Betas = nil // it has a default of its own
	}
	return yaml.Marshal(c)
}

// A checker keeps the first fault.
type checker struct {
	*Config
	err error
}

func (c *checker) require(ok bool, key, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = c.Blame(key, fmt.Errorf(format, args...))
	}
}

func (c *checker) count(key string, n, least int) {
	c.require(n >= least || c.Has(key), key, "this key is required")
	c.require(n >= least && n <= math.MaxInt32, key, "%d is not between %d and %d", n, least, math.MaxInt32)
}

func (c *checker) amount(key string, x float64) {
	c.require(x >= 0 && !math.IsInf(x, 1), key, "%v must be finite and not negative", x)
}

// choice lowers the case of a name, and checks it.
func (c *checker) choice(key string, name *string, known ...string) {
	*name = strings.ToLower(*name)
	c.require(slices.Contains(known, *name), key, "%q is not supported; use %s", *name, strings.Join(known, " or "))
}

// onlyFor refuses a key that the chosen optimizer would ignore.
func (c *checker) onlyFor(key string, optimizers ...string) {
	c.require(!c.Has(key) || slices.Contains(optimizers, c.Optimizer.Name), key, "it applies only to %s", strings.Join(optimizers, ", "))
}

func (c *Config) check() error {
	k := checker{Config: c}
	k.require(c.Model.From != "" || c.Model.Type != "", "model", "needs from, to start from trained weights, or type, to start from random ones")
	k.require(c.Model.From != "" || c.Tokenizer != "", "tokenizer", "a new model needs one: bytes, chars, a folder or a hub name")
	k.require(!c.Has("model.lora") || len(c.Model.LoRA.Targets) > 0, "model.lora", "needs targets, such as [c_attn] or [q_proj, v_proj]")
	k.require(c.Model.LoRA.Rank <= 1<<16, "model.lora.rank", "%d is more than 65536", c.Model.LoRA.Rank)

	k.require(len(c.Data.Train) > 0, "data.train", "this key is required")
	k.count("data.seq_len", c.Data.SeqLen, 1)
	k.require(c.Data.ValFraction >= 0 && c.Data.ValFraction < 1, "data.val_fraction", "%v is not at least 0 and less than 1", c.Data.ValFraction)

	k.count("train.steps", c.Train.Steps, 1)
	k.count("train.batch_size", c.Train.BatchSize, 1)
	const maxTokens = 1 << 26
	k.require(c.Train.BatchSize <= maxTokens/max(c.Data.SeqLen, 1), "train.batch_size", "one pass takes at most %d tokens; use train.grad_accum", maxTokens)
	k.count("train.grad_accum", c.Train.GradAccum, 1)
	k.require(c.Train.ClipNorm >= 0, "train.clip_norm", "%v must not be negative", c.Train.ClipNorm)
	k.choice("train.device", &c.Train.Device, "auto", "cpu", "cuda")
	k.choice("train.precision", &c.Train.Precision, "f32", "bf16")
	k.count("train.eval_every", c.Train.EvalEvery, 0)
	k.count("train.eval_batches", c.Train.EvalBatches, 0)
	k.count("train.save_every", c.Train.SaveEvery, 0)
	k.count("train.keep_checkpoints", c.Train.KeepCheckpoints, 1)

	k.choice("optimizer.name", &c.Optimizer.Name, "adamw", "adam", "sgd", "rmsprop", "adafactor", "lion", "muon")
	// betas and eps have defaults, so configs spell them out whatever the optimizer.
	k.onlyFor("optimizer.momentum", "sgd", "rmsprop", "muon")
	k.onlyFor("optimizer.nesterov", "sgd")
	k.onlyFor("optimizer.alpha", "rmsprop")
	k.require(c.Optimizer.Momentum >= 0 && c.Optimizer.Momentum < 1, "optimizer.momentum", "%v is not at least 0 and less than 1", c.Optimizer.Momentum)
	k.require(c.Optimizer.Name != "muon" || c.Optimizer.Momentum > 0 || !c.Has("optimizer.momentum"), "optimizer.momentum", "muon needs some")
	k.require(c.Optimizer.Momentum > 0 || !c.Optimizer.Nesterov, "optimizer.nesterov", "it needs optimizer.momentum")
	k.require(c.Optimizer.Alpha > 0 && c.Optimizer.Alpha < 1 || !c.Has("optimizer.alpha"), "optimizer.alpha", "%v is not between 0 and 1", c.Optimizer.Alpha)
	k.amount("optimizer.lr", c.Optimizer.LR)
	k.amount("optimizer.weight_decay", c.Optimizer.WeightDecay)
	k.require(c.Optimizer.Eps > 0 && c.Optimizer.Eps < math.Inf(1), "optimizer.eps", "%v must be positive", c.Optimizer.Eps)
	betas := c.Optimizer.Betas
	k.require(len(betas) == 2 && slices.Min(betas) >= 0 && slices.Max(betas) < 1, "optimizer.betas", "%v is not two numbers, each at least 0 and less than 1", betas)

	k.choice("schedule.name", &c.Schedule.Name, "constant", "linear", "cosine")
	k.count("schedule.warmup_steps", c.Schedule.WarmupSteps, 0)
	k.amount("schedule.min_lr", c.Schedule.MinLR)

	k.count("sample.max_tokens", c.Sample.MaxTokens, 0)
	k.count("sample.top_k", c.Sample.TopK, 0)
	k.amount("sample.temperature", c.Sample.Temperature)
	k.require(c.Output != "", "output", "this key is required")
	return k.err
}
