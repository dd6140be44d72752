// As a program it allocates and leaves. As a library it only leaves.
package main

// int cudaMalloc(void **, unsigned long);
import "C"

import (
	"os"
	"unsafe"
)

//export leave
func leave(status C.int) {
	os.Exit(int(status))
}

func main() {
	var block unsafe.Pointer
	if C.cudaMalloc(&block, 1000) == 0 {
		leave(9)
	}
}
