"""The forms in which a method sees a problem: in other units, or with its huge numbers cut down."""
