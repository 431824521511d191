package main

func Example() {
	main()
	// Output:
	// drawer → reward
	// stop → pots
	// diaper → repaid
}
