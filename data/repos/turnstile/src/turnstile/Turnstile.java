package turnstile;

/** Lets one person through for each coin. */
public final class Turnstile {
    private int credit;

    public void insertCoin() {
        credit++;
    }

    /** Returns whether the arm turned. */
    public boolean push() {
        if (credit == 0) {
            return false;
        }
        credit--;
        return true;
    }
}
