"""The actions that the report can recommend, and their possible owners. `decisions.py` chooses among these."""

from enum import StrEnum

from idlegap.core.display.language import N_


class Action(StrEnum):
    """A next step, with its wording in English."""

    FIND_THE_CAUSE = N_("Find the cause. The analysts' pages say which test to run next.")
    FIX_THE_ERROR = N_("Fix the error that the analysis names.")
    PREVENT_THE_ERROR = N_("Make sure that the error named in the analysis cannot come back.")
    KEEP_THE_FIX = N_("If a fix stopped the failures, keep it in place.")
    RENEW_THE_TOKEN = N_("Make the service renew its token or password before it expires.")
    REFRESH_THE_CACHE = N_("Make the service refresh its cached data in time, and never keep an empty result.")
    SET_THE_CLOCKS = N_("Correct how the service works out the date and the time.")
    KEEP_THE_SERVER_AWAKE = N_("Keep the server from going to sleep, or make its callers wait until it is up.")
    CONFIRM_THE_SETTINGS = N_("Confirm that today's settings, which should prevent the failures, are in production.")
    GUARD_THESE_CONNECTIONS = N_(
        "Change the connection settings for {names}, so that a closed connection is never reused."
    )
    INVESTIGATE_THESE_CONNECTIONS = N_("Find out whether the same bug can affect other connections: {names}.")
    GUARD_THE_SERVICE = N_("Make the service check its connection before using it.")
    REPLACE_IDLE_CONNECTIONS = N_("Make the service replace unused connections before the network drops them.")
    OUTLAST_THE_CALLER = N_("Make the server keep unused connections open for longer than its callers do.")
    LOG_THE_DURATIONS = N_("Make the service log how long each request takes.")
    GUARD_THE_COPIER = N_("Make the program that updates search check its database connection before using it.")
    PREPARE_A_REPAIR = N_("Check search again, and prepare a repair for the wrong products.")
    RUN_THE_REPAIR = N_("Run the prepared repair, which corrects every wrong product.")
    REPAIR_BY_HAND = N_("Correct the wrong products by hand, because no safe automatic repair could be prepared.")
    RUN_THE_PARTIAL_REPAIR = N_(
        "Run the prepared repair, which corrects {n} of the {all} wrong products. Correct what is left by hand."
    )
    EXPLAIN_THE_DAMAGE = N_("Find and remove the other causes, or their damage can return after the repair.")
    CONFIRM_OR_CORRECT = N_("Confirm that the difference is intended, or correct it.")
    HOLD_THE_CHANGE = N_("Do not release the new query until its differences are explained.")
    APPLY_THE_PATCH = N_("Apply the fix, which is a prepared change of settings.")
    CHANGE_THE_SETTINGS = N_("Correct the settings that the analysis lists.")
    CLOSE_OR_ACCEPT_THE_GAP = N_("Stop edits from being missed, or accept that risk in writing.")
    FIX_AND_DRILL_AGAIN = N_("Apply a fix, and repeat the test.")
    RUN_AGAIN = N_("Find out why a check failed, and run this report again.")
    CLASSIFY_THE_ERRORS = N_("Read the unfamiliar errors, and decide which are failures.")
    SUPPLY_COMPLETE_LOGS = N_("Provide the complete logs.")
    AUDIT_AGAIN = N_("Check search again.")
    SUPPLY_WHAT_IS_ASKED = N_("Provide the missing data that the analysis lists.")
    KEEP_WATCHING = N_("Keep watching. It takes more time without failures to show that the bug is fixed.")
    DEPLOY_THE_FIX = N_("Put the tested fix into production.")
    DRILL = N_("Test the fix on a copy of the system, to prove that it works.")
    ANSWER_THE_QUESTIONS = N_("Answer the questions that the report leaves open.")
    PROBE = N_("Leave test connections unused, and time how long they last.")
    SUPPLY_THE_PIPELINE = N_("Review the settings of the program that updates search.")
    CHECK_FOR_A_ROLLBACK = N_("Find out whether a fix was undone.")
    DRILL_AND_FIX = N_("Prove the fix: cause the failure on a copy of the system, apply the fix, and test again.")
    SUPPLY_SERVICE_LOGS = N_("Provide the service's access and error logs.")
    SUPPLY_COPIER_LOGS = N_("Provide the logs of the program that updates search.")


class Owner(StrEnum):
    """A role that can be asked to take a step."""

    SERVICE_TEAM = N_("Service team")
    SEARCH_ENGINEERING = N_("Search engineering")
    OPERATIONS = N_("Operations")
    CATALOGUE_OPERATIONS = N_("Catalogue operations")
    DATABASE_TEAM = N_("Database team")
    ANALYST = N_("Data analyst")
