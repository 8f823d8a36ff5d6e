// Streams the answer to a prompt. Ctrl-C cancels the request from another goroutine.
package main

// #cgo pkg-config: omni
// #include <omni/omni.h>
// #include <stdlib.h>
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"unsafe"
)

// take turns the library's error into Go's, and releases it.
func take(failure *C.omni_error) error {
	defer C.omni_error_release(failure)
	return errors.New(C.GoString(C.omni_error_message(failure)))
}

func load(path string) (*C.omni_generator, error) {
	var (
		failure   *C.omni_error
		runtime   *C.omni_runtime
		model     *C.omni_model
		generator *C.omni_generator
	)
	name := C.CString(path)
	defer func() {
		// The generator keeps the model and the runtime alive.
		C.omni_model_release(model)
		C.omni_runtime_release(runtime)
		C.free(unsafe.Pointer(name))
	}()
	if C.omni_runtime_create(nil, &runtime, &failure) != C.OMNI_OK ||
		C.omni_model_load(runtime, name, nil, &model, &failure) != C.OMNI_OK ||
		C.omni_generator_create(model, nil, &generator, &failure) != C.OMNI_OK {
		return nil, take(failure)
	}
	return generator, nil
}

func answer(ctx context.Context, path, prompt string) error {
	generator, err := load(path)
	if err != nil {
		return err
	}
	defer C.omni_generator_release(generator)

	var failure *C.omni_error
	var request C.int64_t
	text, length := C.CString(prompt), C.size_t(len(prompt))
	defer C.free(unsafe.Pointer(text))
	if C.omni_generator_submit_text(generator, text, length, nil, &request, &failure) != C.OMNI_OK {
		return take(failure)
	}

	// Cancelling a request that has ended does nothing, but it must be over before the release.
	ctx, finish := context.WithCancel(ctx)
	cancelled := make(chan struct{})
	go func() {
		<-ctx.Done()
		C.omni_generator_cancel(generator, request)
		close(cancelled)
	}()
	defer func() { finish(); <-cancelled }()

	for {
		var event *C.omni_event
		if C.omni_generator_next(generator, &event, &failure) != C.OMNI_OK {
			return take(failure)
		}
		if event == nil {
			fmt.Println()
			return ctx.Err()
		}
		piece := C.omni_event_text(event, &length)
		fmt.Print(C.GoStringN(piece, C.int(length)))
	}
}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: generate MODEL PROMPT")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := answer(ctx, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
