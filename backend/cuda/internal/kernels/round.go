package kernels

// Round fills a Rounded slot. Its parameters are that, the variable, and their number of elements.
var Round = newKernel("round_all", "round.cu")

// RoundGrid returns the size of a launch of Round.
func RoundGrid(count int) (blocks, threads int) {
	return min(count/(8*blockSize)+1, maxBlocks), blockSize
}
