package main

func Example() {
	main()
	// Output: 10·sin: [-9.  5. 10.]
}
