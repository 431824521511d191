package main

func Example() {
	main()
	// Output: within 0.01 of sin: true
}
