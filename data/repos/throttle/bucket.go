// Package throttle limits how often something may happen.
package throttle

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrTooLarge means that a request can never fit in the bucket.
var ErrTooLarge = errors.New("throttle: request exceeds the capacity")

// Bucket holds tokens that refill at a steady rate.
type Bucket struct {
	mu       sync.Mutex
	capacity float64
	rate     float64
	tokens   float64
	last     time.Time
}

// New returns a full bucket that gains rate tokens each second.
func New(capacity, rate float64) *Bucket {
	return &Bucket{capacity: capacity, rate: rate, tokens: capacity, last: time.Now()}
}

// Take removes n tokens, or says how long to wait for them.
func (b *Bucket) Take(n float64, now time.Time) (time.Duration, error) {
	if n > b.capacity {
		return 0, ErrTooLarge
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tokens = min(b.capacity, b.tokens+now.Sub(b.last).Seconds()*b.rate)
	b.last = now
	if b.tokens < n {
		return time.Duration((n - b.tokens) / b.rate * float64(time.Second)), nil
	}
	b.tokens -= n
	return 0, nil
}

// Wait blocks until n tokens are there or the context ends.
func (b *Bucket) Wait(ctx context.Context, n float64) error {
	for {
		delay, err := b.Take(n, time.Now())
		if err != nil || delay == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay):
		}
	}
}
