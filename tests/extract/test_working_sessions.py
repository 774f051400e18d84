"""Coding with an eager agent, where few messages are worth keeping."""

import pytest
from extract.dialogue import agent, standing, texts, user

from vaultd.memory.extract import Kind

MENU = "The card is in place.\n\nWould you like me to:\n1. Adjust the spacing?\n2. Add a hover effect?"


@pytest.mark.parametrize(
    ("previous", "words", "reply"),
    [
        ("The module is done. Would you like me to create a changelog entry?", "yes", "The entry has been created."),
        ("If you want, I can help you fix these failures!", "yes", "Here is how to fix them."),
        (MENU, "2", "I'll add a hover effect."),
        (MENU, "ok so now make the border thicker. change it to red. hide the icon.", "I'll restyle the card."),
        ("Later we can add routing.", "okay so next,\n1. widen the bar\n2. make it teal", "I'll restyle the bar."),
        (MENU, "I am seeing this error now", "I see the issue. The handler is not registered."),
        (MENU, "now I want a slide animation", "I'll add a slide animation."),
        ("Next is the small model or the large one.", "okay, it is running", "Checking which job is up."),
        ("Next is the small model or the large one.", "both runs are finished.", "Reading the two logs."),
        ("The export is added.", "describe the export in the manual", "You're right, the manual should cover it."),
        ("The export is added.", "lets also compress the file. is gzip ok?", "You're absolutely right! Gzip is fine."),
        ("The game runs.", "always show the timer at the top", "I'll draw the timer at the top."),
        ("", "Create the user model.\n\n- Do NOT add any routes\n- No new dependencies", "Let me read the project."),
        ("", "put this in STYLE.md:\n\n- Never abbreviate names.\n- Always sort imports.", "Added."),
        ("The form is in.", "make it wider", "It's wider. The docs don't need an update, as they are still accurate."),
        ("That should fix it.", "didn't work", "Let me look."),
    ],
)
def test_everyday_traffic_gives_nothing(previous, words, reply):
    assert texts(agent(previous), user(words), agent(reply)) == []


@pytest.mark.parametrize(
    ("words", "reply", "quoted"),
    [
        ("did not work", "The cache key leaves out the locale, so every page is English.", "locale"),
        ("a global cache seems risky with several tenants", "Good point. I've changed it to one per tenant.", "risky"),
        ("wont that cache serve stale prices?", "Good catch! Yes, prices would be stale for an hour.", "stale"),
        ("No, don't cache the checkout page.", "The checkout page is no longer cached.", "checkout"),
    ],
)
def test_failed_fixes_and_warnings_are_corrections(words, reply, quoted):
    (item,) = standing(agent("I've added a global cache for every page."), user(words), agent(reply))
    assert item.kind is Kind.CORRECTION
    assert quoted in item.text


def test_swapping_a_library_is_a_decision_before_any_reply():
    script = agent("I've added `moment` to the plan."), user("use `dayjs` instead of moment")
    (text,) = texts(*script, kind=Kind.DECISION)
    assert text.startswith("use `dayjs` instead of moment")


def test_an_open_item_leaves_out_the_order_beside_it():
    script = agent("I noticed that `cart.js` has the same leak."), user("another day. push it"), agent("Pushed.")
    (text,) = texts(*script, kind=Kind.OPEN)
    assert "cart.js" in text
    assert "push" not in text.lower()


def test_an_open_item_on_another_subject_is_not_taken_for_the_agents():
    items = standing(
        user("has the permit come"),
        agent("Not yet. The council quotes six weeks, so the permit is still pending."),
        user("ok. I still have to ring the roofer about the cracked gutter and the chimney. not this week"),
        agent("OK."),
    )
    assert [(item.kind, item.message) for item in items] == [(Kind.OPEN, 2), (Kind.OPEN, 3)]
