"""The stages that keep nodes awake or wake them: for pods, bookings, holds and floors."""
