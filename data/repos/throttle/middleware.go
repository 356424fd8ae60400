package throttle

import (
	"math"
	"net/http"
	"strconv"
	"time"
)

// Middleware answers 429 while the bucket is empty.
func Middleware(bucket *Bucket, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		delay, err := bucket.Take(1, time.Now())
		if err == nil && delay == 0 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(delay.Seconds()))))
		http.Error(w, "slow down", http.StatusTooManyRequests)
	})
}
