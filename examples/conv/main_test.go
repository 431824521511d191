package main

func Example() {
	main()
	// Output: accuracy: 1.0
}
