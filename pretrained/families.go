package pretrained

// Each of these registers its model types with package models.
import (
	_ "github.com/scree-ml/scree/models/bert"       // and RoBERTa, XLM-R and DistilBERT
	_ "github.com/scree-ml/scree/models/gemma"      // 2 and 3
	_ "github.com/scree-ml/scree/models/gpt2"       // the plain one to learn from
	_ "github.com/scree-ml/scree/models/llama"      // and SmolLM
	_ "github.com/scree-ml/scree/models/mistral"    // with its sliding window
	_ "github.com/scree-ml/scree/models/modernbert" // an encoder
	_ "github.com/scree-ml/scree/models/phi"        // 3 and 4
	_ "github.com/scree-ml/scree/models/qwen"       // 2, 2.5 and 3
	_ "github.com/scree-ml/scree/models/resnet"     // transformers' and timm's
	_ "github.com/scree-ml/scree/models/vit"        // the vision transformer
)
